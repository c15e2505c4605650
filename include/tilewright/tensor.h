/* Tensors: typed, strided views of memory that the caller owns. */
#ifndef TILEWRIGHT_TENSOR_H
#define TILEWRIGHT_TENSOR_H

#include "tilewright/device.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TW_MAX_RANK 8

typedef enum tw_dtype {
  TW_F32 = 1,
  TW_F16 = 2,
  TW_BF16 = 3,
  TW_I8 = 4,
  TW_I32 = 5,
  TW_BOOL = 6, /* one byte, true unless 0; for masks */
  TW_F64 = 7,
  TW_I64 = 8,
  TW_U8 = 9,

  /* Small floats, each in the low bits of a byte, named by their bits of exponent and fraction. */
  TW_E4M3 = 10, /* OCP FP8 */
  TW_E5M2 = 11,
  TW_E4M3_FNUZ = 12, /* FP8 with no infinity and no negative zero */
  TW_E5M2_FNUZ = 13,
  TW_E2M3 = 14, /* FP6 */
  TW_E3M2 = 15,
  TW_E2M1 = 16, /* FP4 */
  TW_E8M0 = 17, /* a power of two; for MX scales */

  /* An element is a byte that holds two numbers, the first in its low half. */
  TW_E2M1_X2 = 18,
  TW_I4_X2 = 19,
  TW_U4_X2 = 20,

  /* A real part, then an imaginary one. */
  TW_COMPLEX_F32 = 21,
  TW_COMPLEX_F64 = 22
} tw_dtype;

/* `data` points at element [0, ..., 0] and is aligned to one element. Strides count elements and
 * may be negative, or zero in an input. A transpose is a swap of two sizes and their strides. */
typedef struct tw_tensor {
  void* data;
  int32_t dtype; /* a tw_dtype */
  tw_device device;
  int32_t rank;
  int64_t shape[TW_MAX_RANK];
  int64_t strides[TW_MAX_RANK];
} tw_tensor;

/* A dense row-major view of `data`. A bad rank or shape is reported by the op that gets it. */
TW_API tw_tensor tw_dense_tensor(void* data, int32_t dtype, tw_device device, int32_t rank,
                                 const int64_t* shape);

/* Bytes in one element, and a name such as "bf16"; 0 and NULL for an unknown type. */
TW_API size_t tw_dtype_size(int32_t dtype);
TW_API const char* tw_dtype_name(int32_t dtype);

#ifdef __cplusplus
}
#endif
#endif
