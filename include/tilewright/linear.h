/* Linear layers on stored weights, quantised or not, with the steps around them fused in. */
#ifndef TILEWRIGHT_LINEAR_H
#define TILEWRIGHT_LINEAR_H

#include "tilewright/matmul.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The largest M, N or K. */
#define TW_MAX_LINEAR_SIZE 16777216

/* An [N, K] matrix of a GGUF type, in the layout that its device reads fastest. */
typedef struct tw_weights tw_weights;

/* The blocks are in host memory, as a GGUF file holds them, and need no alignment. */
typedef struct tw_pack_weights_args {
  size_t struct_size;
  const char* type; /* such as "q4_k" or "f16", in either case */
  int64_t n;        /* at least 1 */
  int64_t k;        /* a whole number of blocks, at least 1 */
  const void* data; /* the N rows, one after another; NULL if `rows` is given */
  /* Where each of the N rows is. This stacks or interleaves matrices with no copy. */
  const void* const* rows;
} tw_pack_weights_args;

/* Returns when it is done. The result does not refer to the blocks, and any number of threads may
 * use it at once. The context must not be NULL. Freeing NULL does nothing. */
TW_API tw_status tw_pack_weights(const tw_context* context, const tw_pack_weights_args* args,
                                 tw_weights** weights);
TW_API void tw_weights_free(tw_weights* weights);

typedef struct tw_weights_info {
  size_t struct_size; /* set by the caller */
  const char* type;   /* lives as long as the library */
  int64_t n;
  int64_t k;
  tw_device device;
} tw_weights_info;

TW_API tw_status tw_weights_describe(const tw_weights* weights, tw_weights_info* info);

typedef enum tw_norm { TW_NORM_NONE = 0, TW_NORM_RMS = 1, TW_NORM_LAYER = 2 } tw_norm;

/* Sends a layer's columns, as heads of head_size, to `out` (the queries), k_cache and v_cache, in
 * that order. Any of the three may be NULL. In the first two, columns 2i and 2i + 1 of each head
 * are turned by the angle positions[m] * frequencies[i], a product in f32, and multiplied by
 * `magnitude`. Columns past the frequencies stay as they are. For a model that pairs column i with
 * i + head_size / 2, pack its rows interleaved: attention's scores do not change.
 *
 * Row m goes to place positions[m] of the caches. A GPU finds a position outside them while it
 * runs: it skips that write, and a later call or tw_synchronize reports it. */
typedef struct tw_linear_rope {
  int64_t head_size;            /* even */
  const tw_tensor* positions;   /* i32 [M], contiguous */
  const tw_tensor* frequencies; /* f32 [at most head_size / 2], contiguous */
  double magnitude;             /* usually 1 */
  const tw_tensor* k_cache;     /* [Hkv, places, head_size], any float type */
  const tw_tensor* v_cache;
} tw_linear_rope;

/*   y = (norm(x) * norm_weight + norm_bias) @ weights' + bias
 *
 * and then, with at most one of a gate and `rope`:
 *
 *   out[m, j] = activation(y[m, j]) + residual[m, j]
 *   out[m, j] = activation(y[m, 2j]) * y[m, 2j + 1] + residual[m, j]       if is_gated
 *
 * x, out and residual may each be f32, f16 or bf16, with any strides. Sums are in f32. With f32
 * weights so is all else. With f16 or bf16 weights, the normalised x may be rounded to as many
 * bits as they have. With quantised weights it may be rounded to 8-bit blocks, as in ggml, or it
 * and the weights to 11 bits. */
typedef struct tw_linear_args {
  size_t struct_size;
  const tw_tensor* x; /* [M, K] */
  const tw_weights* weights;
  const tw_tensor* out; /* [M, N], or [M, N / 2] if gated; may be `residual` itself */

  int32_t norm;                 /* a tw_norm */
  double epsilon;               /* added to the mean square, or the variance */
  const tw_tensor* norm_weight; /* optional, and only with a norm; f32 [K], contiguous */
  const tw_tensor* norm_bias;   /* likewise */

  const tw_tensor* bias; /* optional; f32 [N], contiguous */
  int32_t activation;    /* a tw_activation */
  int32_t is_gated;
  const tw_tensor* residual;  /* optional; shaped like out */
  const tw_linear_rope* rope; /* optional; not with an activation or a residual */
} tw_linear_args;

/* The arguments of out = x @ weights', with an epsilon of 1e-6. */
TW_API tw_linear_args tw_default_linear_args(const tw_tensor* x, const tw_weights* weights,
                                             const tw_tensor* out);

TW_API tw_status tw_linear(const tw_context* context, const tw_linear_args* args);

/* Describes a dense output of x's type for `args`, whose own `out` is ignored: all but the data
 * pointer. */
TW_API tw_status tw_linear_output(const tw_linear_args* args, tw_tensor* out);

/* out[m, :] = weights[ids[m], :], for contiguous i32 `ids` and an [M, K] `out` of any float type.
 * A GPU may round quantised weights to 11 bits. It finds a bad id while it runs: that row gets
 * zeros, and a later call or tw_synchronize reports it. */
TW_API tw_status tw_embedding(const tw_context* context, const tw_weights* weights,
                              const tw_tensor* ids, const tw_tensor* out);

#ifdef __cplusplus
}
#endif
#endif
