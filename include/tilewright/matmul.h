/* Matrix multiplication. */
#ifndef TILEWRIGHT_MATMUL_H
#define TILEWRIGHT_MATMUL_H

#include <string.h>

#include "tilewright/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The largest M, N or K. Element counts and offsets are 64-bit. */
#define TW_MAX_MATMUL_SIZE 2000000000

typedef enum tw_activation {
  TW_ACTIVATION_NONE = 0,
  TW_ACTIVATION_RELU = 1,
  TW_ACTIVATION_GELU = 2, /* x * Phi(x) */
  TW_ACTIVATION_GELU_TANH = 3,
  TW_ACTIVATION_SILU = 4,

  /* Only matmul takes these. p and q are its activation_arguments. */
  TW_ACTIVATION_ABS = 5,
  TW_ACTIVATION_LEAKY_RELU = 6,   /* p * x if x < 0 */
  TW_ACTIVATION_CLIPPED_RELU = 7, /* min(x, q) if x > p, else 0 */
  TW_ACTIVATION_CLAMP = 8,        /* to p <= x <= q */
  TW_ACTIVATION_SIGMOID = 9,
  TW_ACTIVATION_TANH = 10,        /* q * tanh(p * x) */
  TW_ACTIVATION_SCALED_GELU = 11, /* p * gelu_tanh(x) */
  TW_ACTIVATION_SWISH = 12        /* x * sigmoid(p * x) */
} tw_activation;

/* What a call allows for the sake of speed. A device may be more precise than it has to. */
typedef enum tw_matmul_precision {
  TW_MATMUL_FULL = 0,
  TW_MATMUL_TF32 = 1,    /* f32 operands may be rounded to 11 significant bits */
  TW_MATMUL_FAST_FP8 = 2 /* FP8 products may be added up in about 14 bits over all of K */
} tw_matmul_precision;

/* Which sums bias_gradient takes, of elements as they are stored. */
typedef enum tw_bias_source {
  TW_COLUMNS_OF_OUT = 0, /* [..., N] */
  TW_ROWS_OF_OUT = 1,    /* [..., M] */
  TW_ROWS_OF_A = 2,      /* [..., M] */
  TW_COLUMNS_OF_B = 3    /* [..., N] */
} tw_bias_source;

/* Tensors of rank 3 whose `data` points at one address for each matrix, in the device's memory.
 * Their first stride is ignored, and the matrices are not checked for overlap. */
typedef enum tw_indirect {
  TW_INDIRECT_A = 1,
  TW_INDIRECT_B = 2,
  TW_INDIRECT_C = 4,
  TW_INDIRECT_OUT = 8
} tw_indirect;

/* A copy of a matrix in the layout that its device multiplies fastest. */
typedef struct tw_packed tw_packed;

/* out = activation(alpha * a @ b + beta * c + bias), or with every option:
 *
 *   x = alpha * scale * (scale_a * a) @ (scale_b * b) + beta * scale_c * c + bias
 *   y = activation(x), or if is_gradient, x * activation'(pre_activation)
 *   out = scale_out * y
 *
 * Shapes follow NumPy's matmul: leading axes broadcast, and a vector operand loses its axis.
 * `a` and `b` share a type, unless one has 8 bits or fewer. f64 is summed in f64, and i8 against
 * i8 in i32, which is exact while K < 131,072. Beyond, an i32 output wraps. All else is summed in
 * f32. The result is rounded once, to out's type. docs/matmul.md has the types and layouts. */
typedef struct tw_matmul_args {
  size_t struct_size;
  const tw_tensor* a;        /* [..., M, K] */
  const tw_tensor* b;        /* [..., K, N]; NULL if packed_b is given */
  const tw_packed* packed_b; /* [K, N] */
  const tw_tensor* out;      /* [..., M, N]; shares no memory with an input, but may be c itself */
  const tw_tensor* c;        /* any number type, broadcast to out; not read when beta is 0 */
  const tw_tensor* bias;     /* optional; any number type, broadcast to out */
  double alpha;
  double beta;
  int32_t activation; /* a tw_activation */

  /* The rest is optional. */
  int32_t precision; /* a tw_matmul_precision */
  double activation_arguments[2];

  /* A scale is a scalar; a vector along M for a, or along N for b; or has the operand's axes, with
   * one element for each block of it. A block's sides are powers of two, at least 8 along K. */
  const tw_tensor* scale_a;
  const tw_tensor* scale_b;
  const tw_tensor* zero_a; /* shaped as the scale, and subtracted before it is applied */
  const tw_tensor* zero_b;

  /* With these, the operand stores two of every four elements along K, and these u8 say which: two
   * bits for each stored element, the first in the low bits. */
  const tw_tensor* positions_a; /* [..., M, ceil(K / 8)] */
  const tw_tensor* positions_b; /* [..., ceil(K / 8), N] */

  const tw_tensor* scale;          /* broadcast to out */
  const tw_tensor* scale_c;        /* one f32 */
  const tw_tensor* scale_out;      /* one f32 */
  const tw_tensor* pre_activation; /* out's shape; takes x, or is an input if is_gradient */
  const tw_tensor* amax;           /* one f32; takes the largest |y|, or NaN if there is one */
  const tw_tensor* rounding_seed;  /* one i64; with it, out is rounded stochastically */
  const tw_tensor* bias_gradient;  /* takes the sums that bias_source names */
  int32_t bias_source;             /* a tw_bias_source */
  int32_t is_gradient;

  /* Groups of rows, each with its own matrix of b [G, K, N]. Both are i32 [G], and only the device
   * reads them. Rows outside the groups are not written, and their inputs have no effect. */
  const tw_tensor* group_ends; /* a [M, K] and out [M, N] hold the groups one after the other */
  const tw_tensor* group_rows; /* a [G, M, K] and out [G, M, N] hold each in its first rows */

  uint64_t indirect; /* bits of tw_indirect */

  /* For complex operands, which take no other option but c, bias and precision. */
  int32_t conjugates_a;
  int32_t conjugates_b;
} tw_matmul_args;

/* The arguments of out = a @ b. */
static inline tw_matmul_args tw_default_matmul_args(const tw_tensor* a, const tw_tensor* b,
                                                    const tw_tensor* out) {
  tw_matmul_args args;
  memset(&args, 0, sizeof args);
  args.struct_size = sizeof args;
  args.a = a;
  args.b = b;
  args.out = out;
  args.alpha = args.activation_arguments[0] = args.activation_arguments[1] = 1.0;
  return args;
}

TW_API tw_status tw_matmul(const tw_context* context, const tw_matmul_args* args);

/* Describes a dense output for `args`, whose own `out` is ignored: all but the data pointer. Its
 * type is the wider operand's. If both have 8 bits or fewer it is bf16, or i32 for unscaled i8. */
TW_API tw_status tw_matmul_output(const tw_matmul_args* args, tw_tensor* out);

/* Packs the [K, N] matrix `b`, in the order of the context's stream. The result does not refer to
 * `b`, and any number of threads may use it at once. */
TW_API tw_status tw_pack(const tw_context* context, const tw_tensor* b, tw_packed** packed);
TW_API void tw_packed_free(tw_packed* packed);

#ifdef __cplusplus
}
#endif
#endif
