/* Norms, RoPE, SwiGLU, softmax and AdamW. Buffers hold f16 unless another type is named. */
#ifndef TENSORCORE_TRAINING_H
#define TENSORCORE_TRAINING_H

#include "tensorcore/device.h"

#ifdef __cplusplus
extern "C" {
#endif

/* x and y are [rows, columns], and gamma and beta [columns]. mean and rstd are f32 [rows], and
 * d_gamma is f32. rstd is 1 / sqrt(epsilon + the mean square, or the variance). */
tc_status_t tc_rmsnorm_forward(tc_context* context, const tc_buffer* x, const tc_buffer* gamma,
                               tc_buffer* y, tc_buffer* rstd, int rows, int columns, float epsilon);
tc_status_t tc_rmsnorm_backward(tc_context* context, const tc_buffer* x, const tc_buffer* gamma,
                                const tc_buffer* d_y, const tc_buffer* rstd, tc_buffer* d_x,
                                tc_buffer* d_gamma, int rows, int columns);
tc_status_t tc_layernorm_forward(tc_context* context, const tc_buffer* x, const tc_buffer* gamma,
                                 const tc_buffer* beta, tc_buffer* y, tc_buffer* mean,
                                 tc_buffer* rstd, int rows, int columns, float epsilon);
tc_status_t tc_layernorm_backward(tc_context* context, const tc_buffer* x, const tc_buffer* gamma,
                                  const tc_buffer* d_y, const tc_buffer* mean,
                                  const tc_buffer* rstd, tc_buffer* d_x, int rows, int columns);

/* Turns columns i and i + head_size / 2 of x [batch, heads, tokens, head_size] in place. The tables
 * are f32 [tokens, head_size / 2]. The backward pass turns the other way. */
tc_status_t tc_rope_forward(tc_context* context, tc_buffer* x, const tc_buffer* cosines,
                            const tc_buffer* sines, int batch, int heads, int tokens,
                            int head_size);
tc_status_t tc_rope_backward(tc_context* context, tc_buffer* d_x, const tc_buffer* cosines,
                             const tc_buffer* sines, int batch, int heads, int tokens,
                             int head_size);

/* out = silu(gate) * up, on `count` elements. */
tc_status_t tc_swiglu_forward(tc_context* context, const tc_buffer* gate, const tc_buffer* up,
                              tc_buffer* out, int count);
tc_status_t tc_swiglu_backward(tc_context* context, const tc_buffer* gate, const tc_buffer* up,
                               const tc_buffer* d_out, tc_buffer* d_gate, tc_buffer* d_up,
                               int count);

tc_status_t tc_softmax_forward(tc_context* context, const tc_buffer* x, tc_buffer* y, int rows,
                               int columns);
tc_status_t tc_softmax_backward(tc_context* context, const tc_buffer* y, const tc_buffer* d_y,
                                tc_buffer* d_x, int rows, int columns);

/* The parameters and both moments are f32. Each correction is 1 - beta^step. */
tc_status_t tc_adamw_step(tc_context* context, tc_buffer* parameters, tc_buffer* means,
                          tc_buffer* squares, const tc_buffer* gradients, tc_dtype_t gradient_dtype,
                          int count, float learning_rate, float beta1, float beta2, float epsilon,
                          float weight_decay, float correction1, float correction2);

/* y [m, n] = norm(x [m, k]) @ weights [k, n] */
tc_status_t tc_fused_rmsnorm_gemv(tc_context* context, const tc_buffer* x, const tc_buffer* gamma,
                                  const tc_buffer* weights, tc_buffer* y, int m, int n, int k,
                                  float epsilon);
tc_status_t tc_fused_layernorm_gemv(tc_context* context, const tc_buffer* x, const tc_buffer* gamma,
                                    const tc_buffer* beta, const tc_buffer* weights, tc_buffer* y,
                                    int m, int n, int k, float epsilon);

#ifdef __cplusplus
}
#endif
#endif
