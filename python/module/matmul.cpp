// Matmul and packed matrices.
#include "tilewright/matmul.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <memory>

#include "bindings.h"
#include "matmul_options.h"

namespace tw::python {
namespace {

struct Packed {
  std::shared_ptr<tw_packed> matrix;
  tw_tensor description;
};

nb::object matmul(nb::handle a, nb::handle b, nb::handle bias, nb::handle c, double alpha,
                  std::optional<double> beta, nb::handle activation, nb::handle out_dtype,
                  const std::optional<std::string>& kernel, nb::handle out, nb::handle options) {
  Call call(a, "a", kernel);
  const bool is_packed = nb::isinstance<Packed>(b);
  const Array b_array = is_packed ? Array{} : call.input(b, "b");
  const Array bias_array = call.optional_input(bias, "bias");
  const Array c_array = call.optional_input(c, "c");

  tw_matmul_args args = tw_default_matmul_args(call.first().get(), b_array.get(), nullptr);
  args.packed_b = is_packed ? nb::cast<const Packed&>(b).matrix.get() : nullptr;
  args.bias = bias_array.get();
  args.c = c_array.get();
  args.alpha = alpha;
  args.beta = beta.value_or(c.is_none() ? 0.0 : 1.0);
  read_activation(activation, args);
  std::optional<MatmulOptions> held;
  if (!options.is_none()) {
    held.emplace(call, nb::cast<nb::dict>(options), args);
  }

  tw_tensor description;
  check(tw_matmul_output(&args, &description));
  const Array output = call.output(out, out_dtype, description);
  args.out = output.get();

  const auto k = static_cast<double>(args.a->shape[args.a->rank - 1]);
  call.run(element_count(description) * std::max(k, 1.0),
           [&](const tw_context* context) { return tw_matmul(context, &args); });
  return call.result(out, output);
}

Packed pack(nb::handle b, const std::optional<std::string>& kernel) {
  Call call(b, "b", kernel);
  const tw_tensor& view = call.first().view;
  Packed packed = {nullptr, view};
  call.run(element_count(view), [&](const tw_context* context) {
    tw_packed* matrix = nullptr;
    const tw_status status = tw_pack(context, &view, &matrix);
    packed.matrix.reset(matrix, tw_packed_free);
    return status;
  });
  return packed;
}

}  // namespace

void bind_matmul(nb::module_& module) {
  nb::class_<Packed>(module, "Packed", "A matrix in its device's fastest layout: see pack().")
      .def_prop_ro("shape", [](const Packed& self) { return shape_tuple(self.description); })
      .def_prop_ro("dtype",
                   [](const Packed& self) { return dtype_info(self.description.dtype).name; })
      .def_prop_ro("device",
                   [](const Packed& self) { return device_name(self.description.device); });

  module.def("pack", pack, nb::arg("b").none(), nb::arg("kernel").none());
  module.def("matmul", matmul, nb::arg("a").none(), nb::arg("b").none(), nb::arg("bias").none(),
             nb::arg("c").none(), nb::arg("alpha"), nb::arg("beta").none(),
             nb::arg("activation").none(), nb::arg("out_dtype").none(), nb::arg("kernel").none(),
             nb::arg("out") = nb::none(), nb::arg("options") = nb::none());
}

}  // namespace tw::python
