// The C function of the quantisers.
#include "tilewright/quantize_rows.h"

#include <bit>
#include <vector>

#include "api/row_inputs.h"
#include "common/rows/quantize.h"

namespace tw::api {
namespace {

using Op = rows::Quantize;
using Args = tw_quantize_rows_args;

std::vector<int64_t> with_columns(const RowPart& part, int64_t columns) {
  std::vector shape(part.first().shape().begin(), part.first().shape().end());
  shape.back() = columns;
  return shape;
}

void bind_row_counts(RowPart& part, Operands& operands, const tw_tensor* view) {
  const Shape rows = part.row_shape();
  const Tensor counts = operands.add(view, "row_counts");
  require_integers(counts);
  if (rows.empty()) {
    fail(TW_ERROR_ARGUMENT, "row_counts is given and x is a vector; expected [..., M, N]");
  }
  counts.require_shape(rows.first(rows.size() - 1));
  RowOperand& operand = part.problem().operands[Op::row_counts];
  operand = {.data = counts.data(), .dtype = counts.dtype(), .is_scalar = true};
  for (int axis = 0; axis < counts.rank(); ++axis) {
    operand.strides[axis + 1] = counts.stride_from_end(axis);
  }
  part.problem().operands[Op::row_number].strides[0] = 1;
}

void bind_source(RowPart& part, Operands& operands, const Args& args) {
  if (args.norm != nullptr) {
    const tw_norm_args& norm = require_struct(args.norm, "norm");
    if (args.activation != TW_ACTIVATION_NONE || args.up != nullptr || args.row_counts != nullptr) {
      fail(TW_ERROR_ARGUMENT, "norm is given with activation, up or row_counts; expected it alone");
    }
    if (norm.mean != nullptr || norm.rstd != nullptr) {
      fail(TW_ERROR_ARGUMENT, "norm has a mean or an rstd; expected neither in a quantiser");
    }
    bind_norm(part, norm, args.is_layer_norm != 0);
    return;
  }
  part.problem().variant = check_activation(args.activation);
  if (args.up != nullptr) {
    part.read(Op::up, args.up, "up");
  }
  if (args.row_counts != nullptr) {
    bind_row_counts(part, operands, args.row_counts);
  }
}

DType bind_out(RowPart& part, Operands& operands, const Args& args) {
  const Tensor out(args.out, "out");
  const bool is_packed = out.dtype() == DType::e2m1_x2;
  if (out.dtype() != DType::i8 && !is_packed &&
      (out.type().kind != TypeKind::small_float || out.dtype() == DType::e8m0)) {
    fail(TW_ERROR_TYPE, "out has type {}; expected i8, or a float of 8, 6 or 4 bits",
         out.type().name);
  }
  const int64_t columns = part.problem().columns;
  if (is_packed && (columns % 2 != 0 || args.group == 0)) {
    fail(TW_ERROR_ARGUMENT,
         "x has {} columns and group is {}; for e2m1_x2, expected an even number and a group",
         columns, args.group);
  }
  out.require_shape(with_columns(part, is_packed ? columns / 2 : columns));
  part.bind(Op::out, operands.add(args.out, "out", Access::write));
  return out.dtype();
}

void bind_scales(RowPart& part, Operands& operands, const Args& args) {
  if (args.scales == nullptr) {
    if (args.tensor_scale == nullptr || args.group != 0) {
      fail(TW_ERROR_ARGUMENT, "scales is missing; expected it, or a tensor_scale and no group");
    }
    return;
  }
  const Tensor scales(args.scales, "scales");
  if (scales.dtype() != DType::f32 && scales.dtype() != DType::e8m0 &&
      scales.dtype() != DType::e4m3) {
    fail(TW_ERROR_TYPE, "scales has type {}; expected f32, e8m0 or e4m3", scales.type().name);
  }
  const int64_t columns = part.problem().columns;
  scales.require_shape(with_columns(part, args.group == 0 ? 1 : divide_up(columns, args.group)));
  part.bind(Op::scales, operands.add(args.scales, "scales", Access::write));
  part.problem().operands[Op::scales].is_scalar = true;
}

void bind_tensor_scale(RowPart& part, Operands& operands, const Args& args) {
  if (args.tensor_scale_use < 0 || args.tensor_scale_use > TW_TENSOR_SCALE_COMPUTED) {
    fail(TW_ERROR_ARGUMENT, "tensor_scale_use is {}; expected a tw_tensor_scale_use",
         args.tensor_scale_use);
  }
  if (args.tensor_scale == nullptr && args.tensor_scale_use == TW_TENSOR_SCALE_GIVEN) {
    return;
  }
  const bool is_computed = args.tensor_scale_use == TW_TENSOR_SCALE_COMPUTED;
  const Tensor scale =
      operands.add(args.tensor_scale, "tensor_scale", is_computed ? Access::write : Access::read);
  scale.require_type(DType::f32);
  if (is_computed) {
    scale.require_shape(std::vector<int64_t>(scale.rank(), 1));
    if (args.scales != nullptr && args.scales->dtype != TW_E4M3) {
      fail(TW_ERROR_TYPE, "scales has type {}; with a computed tensor_scale, expected e4m3",
           info(DType{args.scales->dtype}).name);
    }
  } else {
    scale.require_broadcasts_to(with_columns(part, 1), "one for each row of x");
  }
  part.bind(Op::tensor_scale, scale);
  part.problem().operands[Op::tensor_scale].is_scalar = true;
}

void check_choices(const Args& args) {
  if (args.group != 0 && (args.group < 16 || args.group > QuantizerForm::largest_group ||
                          !std::has_single_bit<uint32_t>(args.group))) {
    fail(TW_ERROR_ARGUMENT, "group is {}; expected a power of two from 16 to {}, or a whole row",
         args.group, QuantizerForm::largest_group);
  }
  if (args.scale_rounding < 0 || args.scale_rounding > TW_SCALE_OCP) {
    fail(TW_ERROR_ARGUMENT, "scale_rounding is {}; expected a tw_scale_rounding",
         args.scale_rounding);
  }
  if (!std::isfinite(static_cast<float>(args.least_peak)) || args.least_peak < 0) {
    fail(TW_ERROR_ARGUMENT, "least_peak is {}; expected a finite f32 of at least 0",
         args.least_peak);
  }
  if (args.scales == nullptr && args.tensor_scale_use != TW_TENSOR_SCALE_COMPUTED &&
      (args.scale_rounding != 0 || args.least_peak != 0)) {
    fail(TW_ERROR_ARGUMENT, "scale_rounding or least_peak is given, but no scale is computed");
  }
}

Quantizing read_settings(const Args& args, DType dtype) {
  const double largest = rows::ElementRounder::largest_of(dtype);
  const double least = dtype == DType::i8 ? -128 : -largest;
  const bool is_default = args.lowest == 0 && args.highest == 0;
  const double lowest = is_default ? least : args.lowest;
  const double highest = is_default ? largest : args.highest;
  const bool is_in_range = least <= lowest && lowest <= 0 && 1 <= highest && highest <= largest;
  if (!is_in_range) {
    fail(TW_ERROR_ARGUMENT, "the limits are {} and {}; for {}, expected {} to 0, and 1 to {}",
         lowest, highest, info(dtype).name, least, largest);
  }
  const bool needs_power = args.scales != nullptr && args.scales->dtype == TW_E8M0 &&
                           args.scale_rounding == TW_SCALE_NEAREST;
  const QuantizerForm form = {.group = args.group,
                              .rounding = needs_power
                                              ? ScaleRounding::power_of_two
                                              : static_cast<ScaleRounding>(args.scale_rounding),
                              .clamps = lowest != least || highest != largest,
                              .is_inverse = args.tensor_scale_use == TW_TENSOR_SCALE_INVERSE};
  return {.form = form,
          .limit = static_cast<float>(highest),
          .lowest = static_cast<float>(lowest),
          .least_peak = static_cast<float>(args.least_peak)};
}

// Sets the tensor's scale to that of an empty row, and lets each row raise it. A maximum does not
// depend on the order, and this way needs no scratch memory.
void find_tensor_scale(const Call& call, RowProblem measuring) {
  Quantizing& how = measuring.settings.quantizing;
  if (measuring.operands[Op::scales].dtype != no_type) {
    how.limit *= rows::ElementRounder::largest_of(DType::e4m3);
    how.form.rounding = ScaleRounding::nearest;
  }
  how.form.group = 0;
  RowProblem starting;
  starting.op = RowOp::quantize;
  starting.rows = 1;
  starting.settings = measuring.settings;
  starting.operands[Op::x].dtype = measuring.operands[Op::x].dtype;
  starting.operands[Op::out].dtype = DType::i8;
  starting.operands[Op::scales] = measuring.operands[Op::tensor_scale];
  run_rows(call, {&starting, 1});
  for (const int slot : std::array<int, 3>{Op::out, rows::NormQuantize::sum, Op::scales}) {
    measuring.operands[slot] = {};
  }
  measuring.is_elementwise = measuring.op == RowOp::quantize;
  if (measuring.rows > 0 && measuring.columns > 0) {
    run_rows(call, {&measuring, 1});
  }
}

void quantize_rows(const tw_context* context, const Args& args) {
  const Call call = read_context(context, Tensor(args.x, "x").device());
  Operands operands(call.device);
  RowPart part(operands, args.norm != nullptr ? RowOp::norm_quantize : RowOp::quantize, args.x,
               "x");
  check_choices(args);
  bind_source(part, operands, args);
  const DType dtype = bind_out(part, operands, args);
  bind_scales(part, operands, args);
  bind_tensor_scale(part, operands, args);
  RowProblem& problem = part.problem();
  problem.settings.quantizing = read_settings(args, dtype);
  const bool has_row_scales = args.scales != nullptr && args.group == 0;
  problem.is_elementwise = args.norm == nullptr && !has_row_scales;
  const bool has_work = part.finish() || (has_row_scales && problem.rows > 0);
  if (args.tensor_scale_use == TW_TENSOR_SCALE_COMPUTED) {
    find_tensor_scale(call, problem);
  }
  run_rows(call, {&problem, has_work ? 1U : 0U});
}

}  // namespace
}  // namespace tw::api

tw_quantize_rows_args tw_default_quantize_rows_args(const tw_tensor* x, const tw_tensor* out,
                                                    const tw_tensor* scales) {
  tw_quantize_rows_args args = {};
  args.struct_size = sizeof(args);
  args.x = x;
  args.out = out;
  args.scales = scales;
  return args;
}

tw_status tw_quantize_rows(const tw_context* context, const tw_quantize_rows_args* args) {
  return tw::api::guard(
      [&] { tw::api::quantize_rows(context, tw::api::require_struct(args, "args")); });
}
