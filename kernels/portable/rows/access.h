// Moves `width` neighbouring elements of any float type between memory and a Run, in one access.
//
// The type is an argument but always a constant, so only its branch is left.
#pragma once

#include "common/rows/run.h"

namespace tw::portable {

template <int width>
struct Access {
  using Real = Run<float, width>;
  // Elements as memory holds them. Those of 16 bits fill only half of the words.
  using Words = Vector<uint32_t, width>;
  using Pairs = Vector<uint32_t, (width + 1) / 2>;

  static TW_INLINE char* address(void* data, DType dtype, int64_t offset) {
    const int size = dtype == DType::f16 || dtype == DType::bf16 ? 2 : dtype == DType::i64 ? 8 : 4;
    return static_cast<char*>(data) + offset * size;
  }

  static TW_INLINE Words fetch(const char* from, DType dtype) {
    if (dtype == DType::f32) {
      return *reinterpret_cast<const Words*>(from);
    }
    Words words = {};
    if constexpr (width == 1) {
      words[0] = *reinterpret_cast<const uint16_t*>(from);
    } else {
      const Pairs pairs = *reinterpret_cast<const Pairs*>(from);
#pragma unroll
      for (int index = 0; index < width / 2; ++index) {
        words[index] = pairs[index];
      }
    }
    return words;
  }

  static TW_INLINE Real widen(const Words& words, DType dtype) {
    Real values;
#pragma unroll
    for (int index = 0; index < width; ++index) {
      const uint32_t pair = words[index / 2];
      const uint32_t high = index % 2 == 0 ? pair << 16 : pair & 0xffff0000U;
      values.parts[index] = dtype == DType::f16
                                ? f16_to_f32(static_cast<uint16_t>(pair >> (index % 2 * 16)))
                                : bit_cast<float>(dtype == DType::f32 ? words[index] : high);
    }
    return values;
  }

  static TW_INLINE void store(char* to, DType dtype, const Real& values) {
    if (dtype == DType::f32) {
      *reinterpret_cast<Words*>(to) = bit_cast<Words>(values);
      return;
    }
    Pairs pairs;
#pragma unroll
    for (int index = 0; index < width; index += 2) {
      const float low = values.parts[index];
      const float high = values.parts[(index + 1) % width];
      pairs[index / 2] =
          dtype == DType::f16 ? f32_to_f16_pair(low, high) : f32_to_bf16_pair(low, high);
    }
    if constexpr (width == 1) {
      *reinterpret_cast<uint16_t*>(to) = static_cast<uint16_t>(pairs[0]);
    } else {
      *reinterpret_cast<Pairs*>(to) = pairs;
    }
  }
};

}  // namespace tw::portable
