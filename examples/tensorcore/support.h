/* What both examples need: error checks, f16 values and made-up data. */
#ifndef SUPPORT_H
#define SUPPORT_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensorcore/tensorcore.h>

static inline void check(tc_status_t status) {
  if (status != TC_OK) {
    fprintf(stderr, "%s; TILEWRIGHT_LOG=1 tells more\n", tc_status_string(status));
    exit(1);
  }
}

/* These two truncate, and take what is below f16's normal range as 0. */
static inline uint16_t to_half(float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  const uint32_t size = (bits & 0x7fffffff) >> 13;
  return (uint16_t)(size < 113 << 10 ? 0 : (bits >> 16 & 0x8000) | (size - (112 << 10)));
}

static inline float to_float(uint16_t half) {
  const uint32_t size = half & 0x7fffU;
  const uint32_t bits = size < 1 << 10 ? 0 : (half & 0x8000U) << 16 | (size + (112 << 10)) << 13;
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static inline void* mapped(tc_buffer* buffer) {
  void* data = NULL;
  check(tc_buffer_map(buffer, &data));
  return data;
}

/* The buffers last until the program ends. */
static inline tc_buffer* zeros(tc_context* context, size_t bytes) {
  tc_buffer* buffer = NULL;
  check(tc_buffer_alloc(context, bytes, &buffer));
  memset(mapped(buffer), 0, bytes);
  return buffer;
}

/* f16 values from middle - spread to middle + spread. */
static inline tc_buffer* halves(tc_context* context, int count, float middle, float spread) {
  static uint32_t state = 1;
  tc_buffer* buffer = zeros(context, count * sizeof(uint16_t));
  uint16_t* values = mapped(buffer);
  for (int i = 0; i < count; ++i) {
    state = state * 1664525 + 1013904223;
    values[i] = to_half(middle + spread * ((float)(state >> 8) * 0x1p-23F - 1));
  }
  return buffer;
}

static inline tc_gemm_desc half_gemm(int m, int n, int k) {
  const tc_gemm_desc desc = {.M = m,
                             .N = n,
                             .K = k,
                             .a_dtype = TC_DTYPE_F16,
                             .b_dtype = TC_DTYPE_F16,
                             .c_dtype = TC_DTYPE_F16,
                             .accum_dtype = TC_DTYPE_F32,
                             .alpha = 1};
  return desc;
}

#endif
