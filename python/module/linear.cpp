// Linear layers on stored weights, and embeddings.
#include "tilewright/linear.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <memory>

#include "bindings.h"
#include "call.h"
#include "choices.h"

namespace tw::python {
namespace {

// Where each row of blocks is. tilewright/_linear.py keeps them alive.
using Addresses = nb::ndarray<const uintptr_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

class Weights {
 public:
  Weights(const char* type, const Addresses& rows, int64_t k, const char* device,
          const std::optional<std::string>& kernel) {
    tw_context context = tw_default_context({});
    check(tw_device_parse(device, &context.device));
    context.kernel = kernel ? kernel->c_str() : nullptr;
    const tw_pack_weights_args args = {.struct_size = sizeof(args),
                                       .type = type,
                                       .n = static_cast<int64_t>(rows.size()),
                                       .k = k,
                                       .data = nullptr,
                                       .rows = reinterpret_cast<const void* const*>(rows.data())};
    tw_weights* packed = nullptr;
    check(without_gil(tw_pack_weights, &context, &args, &packed));
    packed_.reset(packed, tw_weights_free);
    info_.struct_size = sizeof(info_);
    check(tw_weights_describe(packed, &info_));
  }

  [[nodiscard]] const tw_weights* get() const { return packed_.get(); }
  [[nodiscard]] const tw_weights_info& info() const { return info_; }

 private:
  std::shared_ptr<tw_weights> packed_;
  tw_weights_info info_ = {};
};

const Weights& require_weights(nb::handle weights) {
  if (!nb::isinstance<Weights>(weights)) {
    fail(PyExc_TypeError, "weights is a %U; expected a tilewright.Weights",
         nb::inst_name(weights).ptr());
  }
  return nb::cast<const Weights&>(weights);
}

// The same elements with the axes before the last `kept` made one: the rows of the C functions.
tw_tensor as_rows(const tw_tensor& view, int kept, const char* name) {
  if (view.rank < kept) {
    fail(PyExc_ValueError, "%s is a scalar; expected at least one axis", name);
  }
  const int leading = view.rank - kept;
  tw_tensor rows = view;
  rows.rank = 1 + kept;
  std::copy_n(view.shape + leading, kept, rows.shape + 1);
  std::copy_n(view.strides + leading, kept, rows.strides + 1);
  rows.shape[0] = 1;
  for (int axis = leading - 1; axis >= 0; --axis) {
    if (rows.shape[0] == 1) {
      rows.strides[0] = view.strides[axis];
    } else if (view.shape[axis] > 1 && view.strides[axis] != rows.shape[0] * rows.strides[0] &&
               element_count(view) > 0) {
      fail(PyExc_ValueError, "%s has rows that are not evenly spaced; expected one stride", name);
    }
    rows.shape[0] *= view.shape[axis];
  }
  return rows;
}

// An array that must have the shape of the result, as rows.
tw_tensor result_rows(const Array& array, const tw_tensor& result, const char* name) {
  const tw_tensor& view = array.view;
  if (!std::equal(view.shape, view.shape + view.rank, result.shape, result.shape + result.rank)) {
    fail(PyExc_ValueError, "%s has shape %R; expected %R", name, shape_tuple(view).ptr(),
         shape_tuple(result).ptr());
  }
  return as_rows(view, 1, name);
}

// The first `leading` axes of `input`, and then `columns`.
tw_tensor describe_result(const tw_tensor& input, int leading, int64_t columns, int32_t dtype) {
  require_rank(leading + 1, "the result");
  tw_tensor shaped = input;
  shaped.shape[leading] = columns;
  return tw_dense_tensor(nullptr, dtype, input.device, leading + 1, shaped.shape);
}

// The fields of tilewright.FusedRope, in their order.
struct Rope {
  Rope(Call& call, const nb::tuple& fields)
      : positions(call.input(fields[1], "positions")),
        frequencies(call.input(fields[2], "frequencies")),
        k_cache(fields[3].is_none() ? Array{} : call.writable(fields[3], "k_cache")),
        v_cache(fields[4].is_none() ? Array{} : call.writable(fields[4], "v_cache")),
        position_rows(as_rows(positions.view, 0, "positions")),
        args{0, &position_rows, frequencies.get(), 0, k_cache.get(), v_cache.get()} {
    if (!nb::try_cast(fields[0], args.head_size) || !nb::try_cast(fields[5], args.magnitude)) {
      fail(PyExc_TypeError, "head_size is %R and magnitude is %R; expected an integer and a float",
           fields[0].ptr(), fields[5].ptr());
    }
  }

  Array positions;
  Array frequencies;
  Array k_cache;
  Array v_cache;
  tw_tensor position_rows;
  tw_linear_rope args;  // points into this object
};

nb::object linear(nb::handle x, nb::handle weights, nb::handle bias, nb::handle activation,
                  nb::handle out, nb::handle norm, nb::handle norm_weight, nb::handle norm_bias,
                  double eps, bool gated, nb::handle residual,
                  const std::optional<nb::tuple>& rope_fields, nb::handle out_dtype,
                  const std::optional<std::string>& kernel) {
  Call call(x, "x", kernel);
  const Weights& matrix = require_weights(weights);
  const tw_tensor& input = call.first().view;
  const tw_tensor x_rows = as_rows(input, 1, "x");
  const Array bias_array = call.optional_input(bias, "bias");
  const Array norm_weight_array = call.optional_input(norm_weight, "norm_weight");
  const Array norm_bias_array = call.optional_input(norm_bias, "norm_bias");
  const Array residual_array = call.optional_input(residual, "residual");
  std::optional<Rope> rope;

  tw_linear_args args = tw_default_linear_args(&x_rows, matrix.get(), nullptr);
  args.norm = parse_choice(norm, "norm", std::array{"rms", "layer"});
  args.epsilon = eps;
  args.norm_weight = norm_weight_array.get();
  args.norm_bias = norm_bias_array.get();
  args.bias = bias_array.get();
  args.activation = parse_activation(activation);
  args.is_gated = gated ? 1 : 0;
  args.rope = rope_fields ? &rope.emplace(call, *rope_fields).args : nullptr;

  tw_tensor out_rows;
  check(tw_linear_output(&args, &out_rows));
  const tw_tensor result = describe_result(input, input.rank - 1, out_rows.shape[1], input.dtype);
  const Array output = call.output(out, out_dtype, result);
  out_rows = result_rows(output, result, "out");
  args.out = &out_rows;
  tw_tensor residual_rows;
  if (!residual.is_none()) {
    residual_rows = result_rows(residual_array, result, "residual");
    args.residual = &residual_rows;
  }
  call.run(element_count(x_rows) * static_cast<double>(matrix.info().n),
           [&](const tw_context* context) { return tw_linear(context, &args); });
  return call.result(out, output);
}

nb::object embedding(nb::handle ids, nb::handle weights, nb::handle out, nb::handle out_dtype) {
  Call call(ids, "ids", std::nullopt);
  const Weights& matrix = require_weights(weights);
  const tw_tensor& input = call.first().view;
  const tw_tensor id_rows = as_rows(input, 0, "ids");
  const tw_tensor result = describe_result(input, input.rank, matrix.info().k, TW_F32);
  const Array output = call.output(out, out_dtype, result);
  const tw_tensor out_rows = result_rows(output, result, "out");
  call.run(element_count(result), [&](const tw_context* context) {
    return tw_embedding(context, matrix.get(), &id_rows, &out_rows);
  });
  return call.result(out, output);
}

}  // namespace

void bind_linear(nb::module_& module) {
  const auto any = [](const char* name) { return nb::arg(name).none(); };
  nb::class_<Weights>(module, "Weights")
      .def(nb::init<const char*, const Addresses&, int64_t, const char*,
                    const std::optional<std::string>&>(),
           nb::arg("type"), nb::arg("rows"), nb::arg("k"), nb::arg("device"), any("kernel"))
      .def_prop_ro("type", [](const Weights& self) { return self.info().type; })
      .def_prop_ro("shape",
                   [](const Weights& self) { return nb::make_tuple(self.info().n, self.info().k); })
      .def_prop_ro("device", [](const Weights& self) { return device_name(self.info().device); });

  module.def("linear", linear, any("x"), any("weights"), any("bias"), any("activation"), any("out"),
             any("norm"), any("norm_weight"), any("norm_bias"), nb::arg("eps"), nb::arg("gated"),
             any("residual"), any("rope"), any("out_dtype"), any("kernel"));
  module.def("embedding", embedding, any("ids"), any("weights"), any("out"), any("out_dtype"));
}

}  // namespace tw::python
