/* Element types. */
#ifndef TENSORCORE_DTYPE_H
#define TENSORCORE_DTYPE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  TC_DTYPE_F16 = 0,
  TC_DTYPE_BF16 = 1,
  TC_DTYPE_F32 = 2,
  TC_DTYPE_I8 = 3,
  TC_DTYPE_I32 = 4,
  TC_DTYPE_F64 = 5,

  /* These can be broadcast and gathered, but not computed with. */
  TC_DTYPE_SF64 = 6,
  TC_DTYPE_DF64 = 7,
  TC_DTYPE_FP24 = 8,
  TC_DTYPE_FP53 = 9
} tc_dtype_t;

/* In bytes; 0 for an unknown type. */
static inline size_t tc_dtype_size(tc_dtype_t dtype) {
  static const size_t sizes[] = {2, 2, 4, 1, 4, 8, 8, 8, 4, 8};
  return (size_t)dtype < sizeof sizes / sizeof *sizes ? sizes[dtype] : 0;
}

const char* tc_dtype_name(tc_dtype_t dtype);

#ifdef __cplusplus
}
#endif
#endif
