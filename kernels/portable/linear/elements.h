// Single elements of a float type that may be known only at run time.
#pragma once

#include "common/formats.h"

namespace tw::portable {

TW_INLINE int float_size(DType dtype) {
  return dtype == DType::f32 ? 4 : 2;
}

// Apart from its conversion, so that nothing waits for the load until then.
TW_INLINE uint32_t load_bits(const char* from, DType dtype) {
  return dtype == DType::f32 ? *reinterpret_cast<const uint32_t*>(from)
                             : *reinterpret_cast<const uint16_t*>(from);
}

TW_INLINE float value_of_bits(uint32_t bits, DType dtype) {
  return dtype == DType::f16 ? f16_to_f32(static_cast<uint16_t>(bits))
                             : bit_cast<float>(dtype == DType::bf16 ? bits << 16 : bits);
}

// `to` is aligned for both.
TW_INLINE void store_neighbours(char* to, DType dtype, float first, float second) {
  if (dtype == DType::f32) {
    *reinterpret_cast<Vector<float, 2>*>(to) = {first, second};
  } else {
    *reinterpret_cast<uint32_t*>(to) =
        dtype == DType::f16 ? f32_to_f16_pair(first, second) : f32_to_bf16_pair(first, second);
  }
}

// Stores `first`, and `second` `step` bytes on unless that is 0.
TW_INLINE void store_pair(char* to, int64_t step, DType dtype, float first, float second) {
  const auto store = [&](char* place, float value) {
    if (dtype == DType::f32) {
      *reinterpret_cast<float*>(place) = value;
    } else {
      *reinterpret_cast<uint16_t*>(place) =
          dtype == DType::f16 ? f32_to_f16(value) : f32_to_bf16(value);
    }
  };
  store(to, first);
  if (step != 0) {
    store(to + step, second);
  }
}

}  // namespace tw::portable
