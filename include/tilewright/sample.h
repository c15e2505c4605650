/* Picking a token from its logits, on the device that holds them. */
#ifndef TILEWRIGHT_SAMPLE_H
#define TILEWRIGHT_SAMPLE_H

#include "tilewright/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The most rows, and the most logits in each. */
#define TW_MAX_SAMPLE_SIZE 4194304

/* A token's chance is softmax(logits / temperature), among those that top_k and then top_p keep.
 * Equal logits are kept or dropped together. */
typedef struct tw_sampling {
  double temperature; /* up to 10^6; 0: the first of the largest logits, whatever the rest say */
  int64_t top_k;      /* keeps this many of the largest; 0: all */
  double top_p;       /* keeps the fewest of the largest whose chances add up to this; 1: all */
  uint64_t seed;
} tw_sampling;

/* out[m] = a token drawn from logits[m, :]
 *
 * The draw depends on the seed, m and positions[m] alone, and is the same on every device as far as
 * rounding allows. NaN counts as -infinity, and such a token is never drawn. A row with no other is
 * an error; a GPU finds it while it runs, gives token 0, and a later call or tw_synchronize reports
 * it. */
typedef struct tw_sample_args {
  size_t struct_size;
  const tw_tensor* logits; /* f32 [M, V], with contiguous rows */
  const tw_tensor* out;    /* i32 [M] */
  tw_sampling sampling;

  /* With these, all optional and i32, one captured graph makes token after token. */
  const tw_tensor* positions; /* [M], else 0; 1 is added to each after its draw */
  const tw_tensor* lengths;   /* [M]; 1 is added to each */
  const tw_tensor* history;   /* [M, L]; gets the token too, in column positions[m] modulo L */
} tw_sample_args;

/* The arguments that pick the largest logit. */
TW_API tw_sample_args tw_default_sample_args(const tw_tensor* logits, const tw_tensor* out);

TW_API tw_status tw_sample(const tw_context* context, const tw_sample_args* args);

#ifdef __cplusplus
}
#endif
#endif
