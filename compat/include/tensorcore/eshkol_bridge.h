/* Some calls again, with no structs or output arguments. tensorcore's Python package binds them as
 * it is imported, so it loads no library that lacks them. */
#ifndef TENSORCORE_ESHKOL_BRIDGE_H
#define TENSORCORE_ESHKOL_BRIDGE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Those that give a pointer give NULL on failure. */
void* tc_eshkol_init(void);
int32_t tc_eshkol_shutdown(void* context);

const char* tc_eshkol_device_name(void* context);
int32_t tc_eshkol_device_family(void* context);
int32_t tc_eshkol_device_unified_memory(void* context);
int32_t tc_eshkol_device_supports_bf16(void* context);
int32_t tc_eshkol_device_supports_i8(void* context);
int32_t tc_eshkol_device_supports_tensorops_m5(void* context);

void* tc_eshkol_buffer_alloc(void* context, int64_t bytes);
int32_t tc_eshkol_buffer_free(void* context, void* buffer);
void* tc_eshkol_buffer_map(void* buffer);

/* With i8 operands, c is i32. */
int32_t tc_eshkol_gemm(void* context, int32_t dtype, void* a, void* b, void* c, int32_t m,
                       int32_t n, int32_t k, double alpha, double beta, int32_t transpose_a,
                       int32_t transpose_b);

/* In f16. */
int32_t tc_eshkol_attention_forward(void* context, void* q, void* k, void* v, void* out,
                                    int32_t batch, int32_t heads, int32_t queries, int32_t keys,
                                    int32_t head_size, double scale, int32_t causal);

const char* tc_eshkol_last_backend(void);
int32_t tc_eshkol_last_backend_code(void);
const char* tc_eshkol_version(void);
const char* tc_eshkol_status_string(int32_t status);

#ifdef __cplusplus
}
#endif
#endif
