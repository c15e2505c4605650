// Norms, RoPE, SwiGLU, softmax and AdamW.
#include <cmath>

#include "call.h"
#include "tensorcore/training.h"
#include "tilewright/rope.h"
#include "tilewright/training.h"

using namespace tc;

namespace {

tw_norm_args norm_of(Call& call, const tc_buffer* x, const tc_buffer* gamma, int rows, int columns,
                     float epsilon = 0) {
  return tw_default_norm_args(call.read(x, TW_F16, {rows, columns}),
                              call.read(gamma, TW_F16, {columns}), nullptr, epsilon);
}

tw_norm_backward_args backward_of(Call& call, tw_norm_args& forward, const tc_buffer* d_y,
                                  const tc_buffer* rstd, tc_buffer* d_x) {
  const int64_t rows = forward.x->shape[0];
  const Sizes shape = {rows, forward.x->shape[1]};
  forward.rstd = call.read(rstd, TW_F32, {rows, 1});
  tw_norm_backward_args args = {};
  args.struct_size = sizeof args;
  args.forward = &forward;
  args.d_out = call.read(d_y, TW_F16, shape);
  args.d_x = call.write(d_x, TW_F16, shape);
  return args;
}

tc_status_t turn(tc_context* context, tc_buffer* x, const tc_buffer* cosines,
                 const tc_buffer* sines, const std::array<int, 4>& shape, bool is_inverse) {
  return run(context, [&](Call& call) {
    const auto [batch, heads, tokens, head_size] = shape;
    require(head_size % 2 == 0, "the head size is odd");
    tw_rope_args args =
        tw_default_rope_args(call.write(x, TW_F16, {batch, heads, tokens, head_size}), nullptr);
    args.cos = call.read(cosines, TW_F32, {tokens, head_size / 2});
    args.sin = call.read(sines, TW_F32, {tokens, head_size / 2});
    args.is_inverse = is_inverse ? 1 : 0;
    check(tw_rope(call.context(), &args));
  });
}

}  // namespace

tc_status_t tc_rmsnorm_forward(tc_context* context, const tc_buffer* x, const tc_buffer* gamma,
                               tc_buffer* y, tc_buffer* rstd, int rows, int columns,
                               float epsilon) {
  return run(context, [&](Call& call) {
    tw_norm_args args = norm_of(call, x, gamma, rows, columns, epsilon);
    args.out = call.write(y, TW_F16, {rows, columns});
    args.rstd = call.write(rstd, TW_F32, {rows, 1});
    check(tw_rms_norm(call.context(), &args));
  });
}

tc_status_t tc_rmsnorm_backward(tc_context* context, const tc_buffer* x, const tc_buffer* gamma,
                                const tc_buffer* d_y, const tc_buffer* rstd, tc_buffer* d_x,
                                tc_buffer* d_gamma, int rows, int columns) {
  return run(context, [&](Call& call) {
    tw_norm_args forward = norm_of(call, x, gamma, rows, columns);
    tw_norm_backward_args args = backward_of(call, forward, d_y, rstd, d_x);
    args.d_weight = call.write(d_gamma, TW_F32, {columns});
    check(tw_rms_norm_backward(call.context(), &args));
  });
}

tc_status_t tc_layernorm_forward(tc_context* context, const tc_buffer* x, const tc_buffer* gamma,
                                 const tc_buffer* beta, tc_buffer* y, tc_buffer* mean,
                                 tc_buffer* rstd, int rows, int columns, float epsilon) {
  return run(context, [&](Call& call) {
    tw_norm_args args = norm_of(call, x, gamma, rows, columns, epsilon);
    args.bias = call.read(beta, TW_F16, {columns});
    args.out = call.write(y, TW_F16, {rows, columns});
    args.mean = call.write(mean, TW_F32, {rows, 1});
    args.rstd = call.write(rstd, TW_F32, {rows, 1});
    check(tw_layer_norm(call.context(), &args));
  });
}

tc_status_t tc_layernorm_backward(tc_context* context, const tc_buffer* x, const tc_buffer* gamma,
                                  const tc_buffer* d_y, const tc_buffer* mean,
                                  const tc_buffer* rstd, tc_buffer* d_x, int rows, int columns) {
  return run(context, [&](Call& call) {
    tw_norm_args forward = norm_of(call, x, gamma, rows, columns);
    forward.mean = call.read(mean, TW_F32, {rows, 1});
    const tw_norm_backward_args args = backward_of(call, forward, d_y, rstd, d_x);
    check(tw_layer_norm_backward(call.context(), &args));
  });
}

tc_status_t tc_rope_forward(tc_context* context, tc_buffer* x, const tc_buffer* cosines,
                            const tc_buffer* sines, int batch, int heads, int tokens,
                            int head_size) {
  return turn(context, x, cosines, sines, {batch, heads, tokens, head_size}, false);
}

tc_status_t tc_rope_backward(tc_context* context, tc_buffer* d_x, const tc_buffer* cosines,
                             const tc_buffer* sines, int batch, int heads, int tokens,
                             int head_size) {
  return turn(context, d_x, cosines, sines, {batch, heads, tokens, head_size}, true);
}

tc_status_t tc_swiglu_forward(tc_context* context, const tc_buffer* gate, const tc_buffer* up,
                              tc_buffer* out, int count) {
  return run(context, [&](Call& call) {
    const tw_tensor* factors = call.read(up, TW_F16, {count});
    const tw_tensor* result = call.write(out, TW_F16, {count});
    if (factors->data == result->data) {  // the library writes over the gate alone
      const tw_tensor* copy = call.scratch(TW_F16, {count});
      check(tw_copy(call.context(), copy->data, factors->data, count * sizeof(uint16_t)));
      factors = copy;
    }
    const tw_gate_args args =
        tw_default_gate_args(call.read(gate, TW_F16, {count}), factors, result);
    check(tw_gate(call.context(), &args));
  });
}

tc_status_t tc_swiglu_backward(tc_context* context, const tc_buffer* gate, const tc_buffer* up,
                               const tc_buffer* d_out, tc_buffer* d_gate, tc_buffer* d_up,
                               int count) {
  return run(context, [&](Call& call) {
    const tw_gate_args forward = tw_default_gate_args(call.read(gate, TW_F16, {count}),
                                                      call.read(up, TW_F16, {count}), nullptr);
    const tw_gate_backward_args args = {.struct_size = sizeof args,
                                        .forward = &forward,
                                        .d_out = call.read(d_out, TW_F16, {count}),
                                        .d_gate = call.write(d_gate, TW_F16, {count}),
                                        .d_up = call.write(d_up, TW_F16, {count})};
    check(tw_gate_backward(call.context(), &args));
  });
}

tc_status_t tc_softmax_forward(tc_context* context, const tc_buffer* x, tc_buffer* y, int rows,
                               int columns) {
  return run(context, [&](Call& call) {
    const tw_softmax_args args = {.struct_size = sizeof args,
                                  .x = call.read(x, TW_F16, {rows, columns}),
                                  .out = call.write(y, TW_F16, {rows, columns})};
    check(tw_softmax(call.context(), &args));
  });
}

tc_status_t tc_softmax_backward(tc_context* context, const tc_buffer* y, const tc_buffer* d_y,
                                tc_buffer* d_x, int rows, int columns) {
  return run(context, [&](Call& call) {
    const tw_softmax_backward_args args = {.struct_size = sizeof args,
                                           .out = call.read(y, TW_F16, {rows, columns}),
                                           .d_out = call.read(d_y, TW_F16, {rows, columns}),
                                           .d_x = call.write(d_x, TW_F16, {rows, columns})};
    check(tw_softmax_backward(call.context(), &args));
  });
}

// The library finds the corrections from a step count. At an endless one they are 1, and the
// caller's go into the rate and epsilon.
tc_status_t tc_adamw_step(tc_context* context, tc_buffer* parameters, tc_buffer* means,
                          tc_buffer* squares, const tc_buffer* gradients, tc_dtype_t gradient_dtype,
                          int count, float learning_rate, float beta1, float beta2, float epsilon,
                          float weight_decay, float correction1, float correction2) {
  return run(context, [&](Call& call) {
    require(gradient_dtype <= TC_DTYPE_F32, "gradients are f16, bf16 or f32",
            TC_ERR_UNSUPPORTED_DTYPE);
    require(correction1 > 0 && correction2 > 0, "a correction is not positive");
    const tw_adamw_tensors tensors = {
        .parameter = call.write(parameters, TW_F32, {count}),
        .gradient = call.read(gradients, to_library(gradient_dtype), {count}),
        .exp_avg = call.write(means, TW_F32, {count}),
        .exp_avg_sq = call.write(squares, TW_F32, {count}),
        .master = nullptr,
        .step_offset = nullptr};
    const double root = std::sqrt(double{correction2});
    const double gain = root / correction1;
    const tw_adamw_args args = {.struct_size = sizeof args,
                                .tensors = &tensors,
                                .count = 1,
                                .step = INT64_MAX,
                                .learning_rate = learning_rate * gain,
                                .beta1 = beta1,
                                .beta2 = beta2,
                                .epsilon = epsilon * root,
                                .weight_decay = weight_decay / gain,
                                .gradient_scale = nullptr,
                                .learning_rate_override = nullptr};
    check(tw_adamw(call.context(), &args));
  });
}
