/* Products with quantised weights that stay as a GGUF file holds them. */
#ifndef TILEWRIGHT_BLOCK_LINEAR_H
#define TILEWRIGHT_BLOCK_LINEAR_H

#include "tilewright/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = x @ weights', for a few rows of x. Unlike tw_linear it needs no packed copy, so the weights
 * may change between calls, and it rounds nothing but the result. It is several times slower.
 *
 * x and out may each be f32, f16 or bf16, with any strides. M, N and K are at most
 * TW_MAX_LINEAR_SIZE. */
typedef struct tw_block_linear_args {
  size_t struct_size;
  const tw_tensor* x;      /* [M, K], with K a whole number of blocks, at least 1 */
  const char* type;        /* a quantised one, such as "q4_0" */
  const tw_tensor* blocks; /* u8 [N, the bytes of a row]; contiguous, at an even address */
  const tw_tensor* out;    /* [M, N] */
} tw_block_linear_args;

TW_API tw_status tw_block_linear(const tw_context* context, const tw_block_linear_args* args);

#ifdef __cplusplus
}
#endif
#endif
