/* Matrix multiplication, and which back end served a call. */
#ifndef TENSORCORE_GEMM_H
#define TENSORCORE_GEMM_H

#include "tensorcore/device.h"

#ifdef __cplusplus
extern "C" {
#endif

/* c = alpha * a @ b + beta * c, on row-major matrices: [M, K], [K, N] and [M, N]. A transposed
 * operand is stored the other way round. c is not read when beta is 0. */
typedef struct {
  int32_t M;
  int32_t N;
  int32_t K;

  /* One of f16, bf16 and f32 for all three, with f32 sums; or i8, i8, i32 and i32; or all f64. */
  tc_dtype_t a_dtype;
  tc_dtype_t b_dtype;
  tc_dtype_t c_dtype;
  tc_dtype_t accum_dtype;

  bool transpose_a;
  bool transpose_b;
  float alpha;
  float beta;

  /* Elements from one stored row to the next; 0 if there is no gap. */
  int32_t lda;
  int32_t ldb;
  int32_t ldc;
} tc_gemm_desc;

typedef struct {
  tc_gemm_desc base;
  int32_t batch;

  /* Elements from one matrix to the next. */
  int64_t stride_a;
  int64_t stride_b;
  int64_t stride_c;
} tc_gemm_batched_desc;

tc_status_t tc_gemm(tc_context* context, const tc_gemm_desc* desc, const tc_buffer* a,
                    const tc_buffer* b, tc_buffer* c);
tc_status_t tc_gemm_async(tc_context* context, const tc_gemm_desc* desc, const tc_buffer* a,
                          const tc_buffer* b, tc_buffer* c, tc_stream* stream);
tc_status_t tc_gemm_batched(tc_context* context, const tc_gemm_batched_desc* desc,
                            const tc_buffer* a, const tc_buffer* b, tc_buffer* c);

/* Only PORTABLE_CPU, CUDA and HIP ever serve a call. */
typedef enum {
  TC_BACKEND_NONE = 0,
  TC_BACKEND_SIMDGROUP_MATRIX = 1,
  TC_BACKEND_TENSOROPS_M5 = 2,
  TC_BACKEND_MPS = 3,
  TC_BACKEND_ACCELERATE_CPU = 4,
  TC_BACKEND_SF64_EMULATED = 5,
  TC_BACKEND_OZAKI_II = 6,
  TC_BACKEND_PORTABLE_CPU = 7,
  TC_BACKEND_METAL_COMPUTE = 8,
  TC_BACKEND_CUDA = 9,
  TC_BACKEND_HIP = 10
} tc_backend_t;

/* Of this thread's last op. */
tc_backend_t tc_last_backend(void);
const char* tc_backend_name(tc_backend_t backend);

/* The interface's name for the Metal kernel of these types, or NULL. No such kernel runs here.
 * `status` may be NULL. */
const char* tc_tensorops_gemm_kernel_name(const tc_gemm_desc* desc, tc_status_t* status);

#ifdef __cplusplus
}
#endif
#endif
