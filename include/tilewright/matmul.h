/* Matrix multiplication. */
#ifndef TILEWRIGHT_MATMUL_H
#define TILEWRIGHT_MATMUL_H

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
  TW_ACTIVATION_SILU = 4
} tw_activation;

/* A copy of a matrix in the layout that its device multiplies fastest. */
typedef struct tw_packed tw_packed;

/* out = activation(alpha * a @ b + beta * c + bias)
 *
 * Shapes follow NumPy's matmul: leading axes broadcast, and a vector operand loses its axis.
 * `a` and `b` share a type. f32, f16 and bf16 are summed in f32. i8 is summed in i32, which is
 * exact while K < 131,072 and wraps beyond. The result is rounded once, to out's type: f32, f16,
 * bf16 or, for i8 operands, also i32. For an i32 output the formula is worked in f64, then rounded
 * to nearest and saturated; its activation is none or ReLU. */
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
} tw_matmul_args;

/* The arguments of out = a @ b. */
static inline tw_matmul_args tw_default_matmul_args(const tw_tensor* a, const tw_tensor* b,
                                                    const tw_tensor* out) {
  tw_matmul_args args = {sizeof(tw_matmul_args), a, b, NULL, out, NULL, NULL, 1.0, 0.0, 0};
  return args;
}

TW_API tw_status tw_matmul(const tw_context* context, const tw_matmul_args* args);

/* Describes a dense output for `args`, whose own `out` is ignored: all but the data pointer. Its
 * type is the operands', or i32 for i8. */
TW_API tw_status tw_matmul_output(const tw_matmul_args* args, tw_tensor* out);

/* Packs the [K, N] matrix `b`, in the order of the context's stream. The result does not refer to
 * `b`, and any number of threads may use it at once. */
TW_API tw_status tw_pack(const tw_context* context, const tw_tensor* b, tw_packed** packed);
TW_API void tw_packed_free(tw_packed* packed);

#ifdef __cplusplus
}
#endif
#endif
