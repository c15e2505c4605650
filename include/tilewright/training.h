/* The loss and the optimiser. They are row ops: see rows.h. */
#ifndef TILEWRIGHT_TRAINING_H
#define TILEWRIGHT_TRAINING_H

#include "tilewright/rows.h"

#ifdef __cplusplus
extern "C" {
#endif

/*   lse      = log(the sum of exp(logits) over the row)
 *   losses   = lse - logits[target]
 *   d_logits = (exp(logits - lse) - 1 at the target) * d_losses
 *
 * All three are 0 for a row whose target is ignore_index. So they are for any other target that is
 * no class; then the call fails on a CPU, and on a GPU a later call or tw_synchronize does. */
typedef struct tw_cross_entropy_args {
  size_t struct_size;
  const tw_tensor* logits;  /* [..., V] */
  const tw_tensor* targets; /* i32 or i64 [...] */
  int64_t ignore_index;
  const tw_tensor* losses;   /* [...]; the forward pass writes it */
  const tw_tensor* lse;      /* [...]; the forward pass writes it, if given, for the backward one */
  const tw_tensor* d_losses; /* [...]; the backward pass reads it, or takes 1 if it is NULL */
  const tw_tensor* d_logits; /* like logits, and may be that itself; the backward pass writes it */
} tw_cross_entropy_args;

TW_API tw_status tw_cross_entropy(const tw_context* context, const tw_cross_entropy_args* args);
TW_API tw_status tw_cross_entropy_backward(const tw_context* context,
                                           const tw_cross_entropy_args* args);

/* The cross-entropy of x @ weight', and the gradients of the sum of the losses. It goes through x a
 * chunk of rows at a time, so the logits are never stored whole. */
typedef struct tw_linear_cross_entropy_args {
  size_t struct_size;
  const tw_tensor* x;       /* [T, K] */
  const tw_tensor* weight;  /* [V, K], of x's type */
  const tw_tensor* targets; /* i32 or i64 [T] */
  int64_t ignore_index;
  const tw_tensor* logits;   /* room to work in: [rows in a chunk, V], of x's type */
  const tw_tensor* losses;   /* [T] */
  const tw_tensor* lse;      /* f32 [T] */
  const tw_tensor* d_x;      /* optional; [T, K] */
  const tw_tensor* d_weight; /* optional; f32 [V, K] */
} tw_linear_cross_entropy_args;

TW_API tw_status tw_linear_cross_entropy(const tw_context* context,
                                         const tw_linear_cross_entropy_args* args);

/* Tensors of one shape, of which all but the gradient are updated in place. */
typedef struct tw_adamw_tensors {
  const tw_tensor* parameter;
  const tw_tensor* gradient;
  const tw_tensor* exp_avg;
  const tw_tensor* exp_avg_sq;
  /* Optional: the parameter with more bits. An element that is further from the parameter's than
   * rounding explains starts again from that, so it may begin as zeros and never goes stale. */
  const tw_tensor* master;
  /* Optional: an f32 scalar that is added to `step` when the op runs. The caller counts in it, so
   * that each replay of a graph takes the next step. */
  const tw_tensor* step_offset;
} tw_adamw_tensors;

/* One step of AdamW, as torch.optim.AdamW takes it. On a GPU, dense tensors of the same types and
 * alignment share a launch: up to 512 on NVIDIA's, and 64 on AMD's. No two entries' written tensors
 * may overlap. */
typedef struct tw_adamw_args {
  size_t struct_size;
  const tw_adamw_tensors* tensors;
  int64_t count; /* at least 1 */
  int64_t step;  /* 1 for the first */
  double learning_rate;
  double beta1;
  double beta2;
  double epsilon;
  double weight_decay;
  /* Optional f32 scalars, which are read when the op runs. */
  const tw_tensor* gradient_scale;         /* multiplies the gradients, to clip them */
  const tw_tensor* learning_rate_override; /* takes the place of learning_rate */
} tw_adamw_args;

TW_API tw_status tw_adamw(const tw_context* context, const tw_adamw_args* args);

/* What torch.nn.utils.clip_grad_norm_ finds. The gradients are only read: give `scale` to tw_adamw.
 *
 *   norm  = the root of the sum of all their squares
 *   scale = min(max_norm / (norm + 1e-6), 1) */
typedef struct tw_gradient_norm_args {
  size_t struct_size;
  const tw_tensor* const* gradients;
  int64_t count;
  double max_norm;        /* above 0, if there is a scale */
  const tw_tensor* norm;  /* an f32 scalar */
  const tw_tensor* scale; /* optional; an f32 scalar */
} tw_gradient_norm_args;

TW_API tw_status tw_gradient_norm(const tw_context* context, const tw_gradient_norm_args* args);

#ifdef __cplusplus
}
#endif
#endif
