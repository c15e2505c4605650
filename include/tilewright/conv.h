/* Convolution in 1, 2 and 3 dimensions, and its gradients. */
#ifndef TILEWRIGHT_CONV_H
#define TILEWRIGHT_CONV_H

#include "tilewright/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TW_MAX_CONV_AXES 3

/* The most of each of these: channels, a stride, a dilation, an axis with its padding, N times the
 * positions of x or of out, and the taps times C or O rounded up to a multiple of 64. */
#define TW_MAX_CONV_SIZE (1 << 30)

/* As in PyTorch, the filter is not flipped. With one spatial axis, and x read as 0 past its ends:
 *
 *   out[n, o, p] = bias[o] + sum over c and t of
 *       weight[o, c, t] * x[n, g * C / groups + c, p * stride + t * dilation - padding_before]
 *
 * where g is the group of o. Shapes are always written channels first; channels last is a matter of
 * strides. x and weight are both f32, f16 or bf16; bias and the outputs may be any of the three.
 * Sums are kept in f32, and every run gives the same bits. */
typedef struct tw_conv_args {
  size_t struct_size;
  const tw_tensor* x;      /* [N, C, then 1 to 3 spatial axes] */
  const tw_tensor* weight; /* [O, C / groups, then the taps along each of those] */
  const tw_tensor* bias;   /* optional, [O] */
  const tw_tensor* out;    /* [N, O, then as many positions as windows fit along each] */

  /* Entry i is for axis 2 + i of x. Those past its last are ignored. */
  int64_t stride[TW_MAX_CONV_AXES];
  int64_t padding_before[TW_MAX_CONV_AXES];
  int64_t padding_after[TW_MAX_CONV_AXES];
  int64_t dilation[TW_MAX_CONV_AXES];
  int64_t groups; /* divides C and O */
} tw_conv_args;

/* The gradients that are not NULL are overwritten. That of x is also the transposed convolution of
 * d_out. */
typedef struct tw_conv_backward_args {
  size_t struct_size;
  /* Its bias and out are ignored. The elements of its x are read only for d_weight and those of
   * its weight only for d_x, so an unread one may be any view of the right shape and type. */
  const tw_conv_args* forward;
  const tw_tensor* d_out; /* of x's type */
  const tw_tensor* d_x;
  const tw_tensor* d_weight;
  const tw_tensor* d_bias;
} tw_conv_backward_args;

/* Strides, dilations and groups of 1, with no padding and no bias. */
TW_API tw_conv_args tw_default_conv_args(const tw_tensor* x, const tw_tensor* weight,
                                         const tw_tensor* out);

/* The gradients are left to set. */
TW_API tw_conv_backward_args tw_default_conv_backward_args(const tw_conv_args* forward,
                                                           const tw_tensor* d_out);

TW_API tw_status tw_conv(const tw_context* context, const tw_conv_args* args);
TW_API tw_status tw_conv_backward(const tw_context* context, const tw_conv_backward_args* args);

/* Describes a dense output of x's type for `args`, whose own `out` is ignored: all but the data
 * pointer. Its channels lie last if those of x or of weight do. */
TW_API tw_status tw_conv_output(const tw_conv_args* args, tw_tensor* out);

#ifdef __cplusplus
}
#endif
#endif
