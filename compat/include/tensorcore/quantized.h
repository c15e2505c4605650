/* Weights in GGUF's blocks, as [n, k] with k a whole number of blocks. All else is f16. */
#ifndef TENSORCORE_QUANTIZED_H
#define TENSORCORE_QUANTIZED_H

#include "tensorcore/device.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  TC_QUANT_Q4_0 = 0,
  TC_QUANT_Q8_0 = 1,
  TC_QUANT_GGUF = 256 /* plus any quantised tc_gguf_type_t; not for tc_quantize_weights */
} tc_quant_t;

/* In bytes; 0 if an argument is bad. */
size_t tc_quantized_size(tc_quant_t format, int n, int k);

/* Runs on the CPU. A block's scale is its largest magnitude over 8, or over 127. */
tc_status_t tc_quantize_weights(tc_context* context, const tc_buffer* weights, tc_buffer* blocks,
                                tc_quant_t format, int n, int k);

/* y [m, n] = x [m, k] @ weights' */
tc_status_t tc_gemv_quantized(tc_context* context, const tc_buffer* x, const tc_buffer* blocks,
                              tc_buffer* y, tc_quant_t format, int m, int n, int k);
tc_status_t tc_gemv_quantized_async(tc_context* context, const tc_buffer* x,
                                    const tc_buffer* blocks, tc_buffer* y, tc_quant_t format, int m,
                                    int n, int k, tc_stream* stream);
tc_status_t tc_fused_rmsnorm_gemv_quantized(tc_context* context, const tc_buffer* x,
                                            const tc_buffer* gamma, const tc_buffer* blocks,
                                            tc_buffer* y, tc_quant_t format, int m, int n, int k,
                                            float epsilon);

#ifdef __cplusplus
}
#endif
#endif
