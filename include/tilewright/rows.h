/* Ops that work on each row, the last axis, by itself: norms, gates and softmax.
 *
 * Each tensor may be f32, f16 or bf16, whatever the others are, and have any strides. Arithmetic is
 * in f32 and a result is rounded once. An output shares no memory with an input, except where it
 * may be that very view. Results, gradients too, have the same bits on every run. */
#ifndef TILEWRIGHT_ROWS_H
#define TILEWRIGHT_ROWS_H

#include "tilewright/matmul.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The most rows, and the most columns. Element counts and offsets are 64-bit. */
#define TW_MAX_ROW_SIZE 2000000000

/*   sum  = x + residual
 *   mean = the mean of a row of sum; 0 in tw_rms_norm
 *   rstd = 1 / sqrt(the mean of (sum - mean)^2, plus epsilon)
 *   out  = ((sum - mean) * rstd * (weight + weight_offset) + bias) * (1 + scale) + shift
 *
 * All tensors but x and out are optional. */
typedef struct tw_norm_args {
  size_t struct_size;
  const tw_tensor* x;      /* [..., N] */
  const tw_tensor* out;    /* like x; may be x itself */
  const tw_tensor* weight; /* [N] */
  const tw_tensor* bias;   /* [N] */
  double epsilon;
  double weight_offset;      /* 1 for Gemma's norm; only with a weight */
  const tw_tensor* residual; /* like x */
  const tw_tensor* sum;      /* an output like x; may be `residual` itself */
  const tw_tensor* scale;    /* broadcast to x */
  const tw_tensor* shift;    /* likewise */
  const tw_tensor* mean;     /* an output, [..., 1] */
  const tw_tensor* rstd;     /* likewise */
} tw_norm_args;

TW_API tw_norm_args tw_default_norm_args(const tw_tensor* x, const tw_tensor* weight,
                                         const tw_tensor* out, double epsilon);

TW_API tw_status tw_rms_norm(const tw_context* context, const tw_norm_args* args);
TW_API tw_status tw_layer_norm(const tw_context* context, const tw_norm_args* args);

/* The gradients of a norm's inputs, from those of its outputs. All that are given are overwritten.
 * Of the forward outputs only rstd is read, if it is there; otherwise it is found again. */
typedef struct tw_norm_backward_args {
  size_t struct_size;
  const tw_norm_args* forward;
  const tw_tensor* d_out; /* like x */
  const tw_tensor* d_x;   /* like x, and the gradient of residual too; may be d_out itself */
  const tw_tensor* d_sum; /* optional; like x */
  /* Each optional, contiguous, and shaped like its input. For these gradients, scale and shift have
   * x's shape with 1 for none or more of the axes just before the last: [B, 1, N] for [B, S, N]. */
  const tw_tensor* d_weight;
  const tw_tensor* d_bias;
  const tw_tensor* d_scale;
  const tw_tensor* d_shift;
} tw_norm_backward_args;

TW_API tw_status tw_rms_norm_backward(const tw_context* context, const tw_norm_backward_args* args);
TW_API tw_status tw_layer_norm_backward(const tw_context* context,
                                        const tw_norm_backward_args* args);

/* out = activation(gate) * up. The two may be halves of one tensor's rows. */
typedef struct tw_gate_args {
  size_t struct_size;
  const tw_tensor* gate; /* [..., N] */
  const tw_tensor* up;   /* like gate */
  const tw_tensor* out;  /* like gate; may be `gate` itself */
  int32_t activation;    /* a tw_activation */
} tw_gate_args;

/* The arguments of SwiGLU, whose activation is SiLU. */
TW_API tw_gate_args tw_default_gate_args(const tw_tensor* gate, const tw_tensor* up,
                                         const tw_tensor* out);

TW_API tw_status tw_gate(const tw_context* context, const tw_gate_args* args);

typedef struct tw_gate_backward_args {
  size_t struct_size;
  const tw_gate_args* forward; /* its `out` is not read */
  const tw_tensor* d_out;      /* all three like gate */
  const tw_tensor* d_gate;     /* may be `gate` itself */
  const tw_tensor* d_up;       /* may be `up` itself */
} tw_gate_backward_args;

TW_API tw_status tw_gate_backward(const tw_context* context, const tw_gate_backward_args* args);

/* out = exp(x) / the sum of exp(x) over the row. As in PyTorch, a row that holds NaN or +Inf, or
 * only -Inf, gives NaN. */
typedef struct tw_softmax_args {
  size_t struct_size;
  const tw_tensor* x;   /* [..., N] */
  const tw_tensor* out; /* like x; may be x itself */
} tw_softmax_args;

TW_API tw_status tw_softmax(const tw_context* context, const tw_softmax_args* args);

typedef struct tw_softmax_backward_args {
  size_t struct_size;
  const tw_tensor* out;   /* [..., N], as tw_softmax left it */
  const tw_tensor* d_out; /* like out */
  const tw_tensor* d_x;   /* like out; may be d_out itself */
} tw_softmax_backward_args;

TW_API tw_status tw_softmax_backward(const tw_context* context,
                                     const tw_softmax_backward_args* args);

#ifdef __cplusplus
}
#endif
#endif
