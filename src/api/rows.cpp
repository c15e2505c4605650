// The C functions of the norms, the gate and softmax.
#include "tilewright/rows.h"

#include "api/row_inputs.h"
#include "common/rows/ops.h"

namespace tw::api {
namespace {

// The inputs that both directions read. Returns the residual, if there is one.
template <class Op>
std::optional<Tensor> read_norm(RowPart& part, const tw_norm_args& args, bool is_layer_norm) {
  if (args.weight_offset != 0 && args.weight == nullptr) {
    fail(TW_ERROR_ARGUMENT, "weight_offset is {} but weight is missing; expected a weight, or 0",
         args.weight_offset);
  }
  part.problem().variant = is_layer_norm ? 1 : 0;
  part.problem().settings = {.epsilon = check_epsilon(args.epsilon),
                             .weight_offset = static_cast<float>(args.weight_offset)};
  part.read_vector(Op::weight, args.weight, "weight");
  part.read_vector(Op::bias, args.bias, "bias");
  part.read_broadcast(Op::scale, args.scale, "scale");
  if (args.residual == nullptr) {
    return std::nullopt;
  }
  return part.read(Op::residual, args.residual, "residual");
}

void norm(const tw_context* context, const tw_norm_args& args, bool is_layer_norm) {
  using Op = rows::Norm;
  RowCall call(context, args.x, "x");
  RowPart& part = call.add(RowOp::norm, args.x, "x");
  bind_norm(part, args, is_layer_norm);
  part.write(Op::out, args.out, "out", &part.first());
  part.add_column(Op::mean, args.mean, "mean", Access::write);
  part.add_column(Op::rstd, args.rstd, "rstd", Access::write);
  call.run();
}

void norm_backward(const tw_context* context, const tw_norm_backward_args& args,
                   bool is_layer_norm) {
  using Op = rows::NormBackward;
  const tw_norm_args& forward = require_struct(args.forward, "forward");
  RowCall call(context, forward.x, "x");
  RowPart& part = call.add(RowOp::norm_backward, forward.x, "x");
  read_norm<Op>(part, forward, is_layer_norm);
  part.add_column(Op::rstd, forward.rstd, "rstd", Access::read);
  const Tensor d_out = part.read(Op::d_out, args.d_out, "d_out");
  if (args.d_sum != nullptr) {
    part.read(Op::d_sum, args.d_sum, "d_sum");
  }
  part.write(Op::d_x, args.d_x, "d_x", &d_out);
  part.write_sums(Op::d_weight, args.d_weight, "d_weight", forward.weight, "weight");
  part.write_sums(Op::d_bias, args.d_bias, "d_bias", forward.bias, "bias");
  part.write_sums(Op::d_scale, args.d_scale, "d_scale", forward.scale, "scale");
  part.write_sums(Op::d_shift, args.d_shift, "d_shift", forward.shift, "shift");
  call.run();
}

void gate(const tw_context* context, const tw_gate_args& args) {
  using Op = rows::Gate;
  RowCall call(context, args.gate, "gate");
  RowPart& part = call.add(RowOp::gate, args.gate, "gate");
  part.problem().variant = check_activation(args.activation);
  part.read(Op::up, args.up, "up");
  part.write(Op::out, args.out, "out", &part.first());
  call.run();
}

void gate_backward(const tw_context* context, const tw_gate_backward_args& args) {
  using Op = rows::GateBackward;
  const tw_gate_args& forward = require_struct(args.forward, "forward");
  RowCall call(context, forward.gate, "gate");
  RowPart& part = call.add(RowOp::gate_backward, forward.gate, "gate");
  part.problem().variant = check_activation(forward.activation);
  const Tensor up = part.read(Op::up, forward.up, "up");
  part.read(Op::d_out, args.d_out, "d_out");
  part.write(Op::d_gate, args.d_gate, "d_gate", &part.first());
  part.write(Op::d_up, args.d_up, "d_up", &up);
  call.run();
}

void softmax(const tw_context* context, const tw_softmax_args& args) {
  RowCall call(context, args.x, "x");
  RowPart& part = call.add(RowOp::softmax, args.x, "x");
  part.write(rows::Softmax::out, args.out, "out", &part.first());
  call.run();
}

void softmax_backward(const tw_context* context, const tw_softmax_backward_args& args) {
  using Op = rows::SoftmaxBackward;
  RowCall call(context, args.out, "out");
  RowPart& part = call.add(RowOp::softmax_backward, args.out, "out");
  const Tensor d_out = part.read(Op::d_out, args.d_out, "d_out");
  part.write(Op::d_x, args.d_x, "d_x", &d_out);
  call.run();
}

}  // namespace

void bind_norm(RowPart& part, const tw_norm_args& args, bool is_layer_norm) {
  using Op = rows::Norm;
  const std::optional<Tensor> residual = read_norm<Op>(part, args, is_layer_norm);
  part.read_broadcast(Op::shift, args.shift, "shift");
  if (args.sum != nullptr) {
    part.write(Op::sum, args.sum, "sum", residual ? &*residual : nullptr);
  }
}

int32_t check_activation(int32_t activation) {
  if (activation < TW_ACTIVATION_NONE || activation > TW_ACTIVATION_SILU) {
    fail(TW_ERROR_ARGUMENT, "activation is {}; expected a tw_activation up to SiLU", activation);
  }
  return activation;
}

}  // namespace tw::api

using tw::api::guard;
using tw::api::require_struct;

tw_norm_args tw_default_norm_args(const tw_tensor* x, const tw_tensor* weight, const tw_tensor* out,
                                  double epsilon) {
  tw_norm_args args = {};
  args.struct_size = sizeof(args);
  args.x = x;
  args.weight = weight;
  args.out = out;
  args.epsilon = epsilon;
  return args;
}

tw_status tw_rms_norm(const tw_context* context, const tw_norm_args* args) {
  return guard([&] { tw::api::norm(context, require_struct(args, "args"), false); });
}

tw_status tw_layer_norm(const tw_context* context, const tw_norm_args* args) {
  return guard([&] { tw::api::norm(context, require_struct(args, "args"), true); });
}

tw_status tw_rms_norm_backward(const tw_context* context, const tw_norm_backward_args* args) {
  return guard([&] { tw::api::norm_backward(context, require_struct(args, "args"), false); });
}

tw_status tw_layer_norm_backward(const tw_context* context, const tw_norm_backward_args* args) {
  return guard([&] { tw::api::norm_backward(context, require_struct(args, "args"), true); });
}

tw_gate_args tw_default_gate_args(const tw_tensor* gate, const tw_tensor* up,
                                  const tw_tensor* out) {
  return {sizeof(tw_gate_args), gate, up, out, TW_ACTIVATION_SILU};
}

tw_status tw_gate(const tw_context* context, const tw_gate_args* args) {
  return guard([&] { tw::api::gate(context, require_struct(args, "args")); });
}

tw_status tw_gate_backward(const tw_context* context, const tw_gate_backward_args* args) {
  return guard([&] { tw::api::gate_backward(context, require_struct(args, "args")); });
}

tw_status tw_softmax(const tw_context* context, const tw_softmax_args* args) {
  return guard([&] { tw::api::softmax(context, require_struct(args, "args")); });
}

tw_status tw_softmax_backward(const tw_context* context, const tw_softmax_backward_args* args) {
  return guard([&] { tw::api::softmax_backward(context, require_struct(args, "args")); });
}
