/* Quantising weights: those of a model, into a GGUF file, or those of an array. */
#ifndef TILEWRIGHT_QUANTIZE_H
#define TILEWRIGHT_QUANTIZE_H

#include "tilewright/gguf.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tw_quantize_progress {
  tw_text tensor;   /* the one being written */
  const char* type; /* that it gets */
  int64_t weights_done;
  int64_t weights_in_all;
} tw_quantize_progress;

/* Called on the caller's thread after every few million weights, and at the end of each tensor.
 * Any result but 0 stops the work with TW_ERROR_STOPPED. */
typedef int32_t (*tw_quantize_callback)(void* user, const tw_quantize_progress* progress);

/* `source` is a GGUF file or a Hugging Face folder. `type` is "q4_0", "q5_0", "q8_0", "q4_k",
 * "q6_k", "f16", "bf16" or "f32". `out` changes only on success. `callback` may be null. */
TW_API tw_status tw_quantize(const char* source, const char* out, const char* type,
                             tw_quantize_callback callback, void* user);

/* How many weights and bytes a block of any GGUF type has. */
TW_API tw_status tw_block_sizes(const char* type, int64_t* weights, int64_t* bytes);

/* Writes `count` weights, a whole number of blocks, as the `bytes` bytes that a file would hold.
 * `type` is one of tw_quantize's. */
TW_API tw_status tw_quantize_weights(const char* type, const float* weights, size_t count,
                                     void* blocks, size_t bytes);

/* The same for "q4_0" or "q8_0" with no search: a block's scale is its largest magnitude over 8, or
 * over 127, and halves round away from zero. The error is larger. */
TW_API tw_status tw_quantize_weights_by_peak(const char* type, const float* weights, size_t count,
                                             void* blocks, size_t bytes);

#ifdef __cplusplus
}
#endif
#endif
