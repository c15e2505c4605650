// The quantisers of activations.
#include "tilewright/quantize_rows.h"

#include "bindings.h"
#include "choices.h"
#include "row_call.h"

namespace tw::python {
namespace {

constexpr int32_t whole_tensor = -1;  // as a group

// A result like x but for its type and columns. Bytes stand for a type that the library lacks.
tw_tensor coded_result(RowCall& call, tw_dtype dtype, int64_t columns, nb::handle out) {
  tw_tensor like = *call.first();
  like.shape[std::max(like.rank - 1, 0)] = columns;
  like.dtype = dtype;
  tw_tensor result;
  try {
    result = *call.result(&like, out);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError) || !out.is_none()) {
      throw;
    }
    like.dtype = TW_U8;
    result = *call.result(&like);
  }
  if (result.dtype != dtype && (result.dtype != TW_U8 || dtype == TW_F32)) {
    fail(PyExc_TypeError, "an output has type %s; expected %s", dtype_info(result.dtype).name,
         dtype_info(dtype).name);
  }
  result.dtype = dtype;
  return result;
}

// Returns the elements, and those of the scales, the tensor's scale and the sum that it computes.
nb::tuple quantize_rows(nb::handle x, nb::handle up, nb::handle row_counts, nb::handle given_scale,
                        nb::handle weight, nb::handle bias, nb::handle scale, nb::handle shift,
                        nb::handle residual, nb::handle dtype, nb::handle scale_dtype,
                        int32_t group, nb::handle rounding, bool is_inverse, double least_peak,
                        double lowest, double highest, nb::handle activation, nb::handle norm_kind,
                        double eps, double weight_offset, const nb::kwargs& outputs) {
  const auto given = [&](const char* name) -> nb::object {
    return outputs.contains(name) ? nb::object(outputs[name]) : nb::none();
  };
  const std::array outs = {given("out"), given("scales_out"), given("tensor_scale_out"),
                           given("sum_out")};
  RowCall call(x, "x");
  const int64_t columns = call.first()->shape[std::max(call.first()->rank - 1, 0)];
  const tw_dtype type = parse_dtype(dtype, "dtype");
  const tw_tensor out = coded_result(call, type, columns / (type == TW_E2M1_X2 ? 2 : 1), outs[0]);
  tw_quantize_rows_args args = tw_default_quantize_rows_args(call.first(), &out, nullptr);
  tw_tensor scales = {};
  if (group != whole_tensor) {
    scales = coded_result(call, parse_dtype(scale_dtype, "scale_dtype"),
                          group > 0 ? (columns + group - 1) / group : 1, outs[1]);
    args.scales = &scales;
    args.group = group;
  }
  args.tensor_scale = call.input(given_scale, "tensor_scale");
  args.tensor_scale_use = is_inverse ? TW_TENSOR_SCALE_INVERSE : TW_TENSOR_SCALE_GIVEN;
  if (args.tensor_scale == nullptr && (group == whole_tensor || scales.dtype == TW_E4M3)) {
    const tw_tensor one = tw_dense_tensor(nullptr, TW_F32, out.device, 0, nullptr);
    args.tensor_scale = call.result(&one, outs[2]);
    args.tensor_scale_use = TW_TENSOR_SCALE_COMPUTED;
  }
  args.scale_rounding = parse_choice(rounding, "rounding", std::array{"power_of_two", "ocp"});
  args.least_peak = least_peak;
  args.lowest = lowest;
  args.highest = highest;
  args.activation = parse_activation(activation);
  args.up = call.input(up, "up");
  args.row_counts = call.input(row_counts, "row_counts");
  tw_norm_args norm = tw_default_norm_args(nullptr, call.input(weight, "weight"), nullptr, eps);
  if (const int32_t kind = parse_choice(norm_kind, "the norm's kind", std::array{"rms", "layer"})) {
    norm.bias = call.input(bias, "bias");
    norm.scale = call.input(scale, "scale");
    norm.shift = call.input(shift, "shift");
    norm.weight_offset = weight_offset;
    norm.residual = call.input(residual, "residual");
    norm.sum = call.result(norm.residual, outs[3]);
    args.norm = &norm;
    args.is_layer_norm = kind - 1;
  }
  return call.run(tw_quantize_rows, args);
}

}  // namespace

void bind_quantize_rows(nb::module_& module) {
  define(module, "quantize_rows", quantize_rows);
}

}  // namespace tw::python
