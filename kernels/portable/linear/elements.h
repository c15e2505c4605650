// Single elements of a float type that is known only at run time.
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

// Stores `first`, and `second` `step` bytes on unless that is 0.
TW_INLINE void store_pair(char* to, int64_t step, DType dtype, float first, float second) {
  const auto store = [&]<class T>(Vector<T, 2> pair) {
    if (step == sizeof(T) && reinterpret_cast<uint64_t>(to) % sizeof(pair) == 0) {
      *reinterpret_cast<Vector<T, 2>*>(to) = pair;
    } else {
      *reinterpret_cast<T*>(to + step) = pair[1];
      *reinterpret_cast<T*>(to) = pair[0];
    }
  };
  if (dtype == DType::f32) {
    store(Vector<float, 2>{first, second});
  } else {
    store(bit_cast<Vector<uint16_t, 2>>(dtype == DType::f16 ? f32_to_f16_pair(first, second)
                                                            : f32_to_bf16_pair(first, second)));
  }
}

}  // namespace tw::portable
