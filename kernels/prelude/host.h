// The host's prelude: plain C++ that runs on any CPU.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#define TW_INLINE inline

namespace tw {

using std::bit_cast;
using std::int16_t;
using std::int32_t;
using std::int64_t;
using std::int8_t;
using std::uint16_t;
using std::uint32_t;
using std::uint64_t;
using std::uint8_t;

TW_INLINE float f16_to_f32(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t magnitude = bits & 0x7fffU;
  if (magnitude >= 0x7c00U) {
    return bit_cast<float>(sign | 0x7f800000U | magnitude << 13);
  }
  if (magnitude < 0x0400U) {
    return bit_cast<float>(sign | bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
  }
  return bit_cast<float>(sign | ((magnitude << 13) + ((127U - 15U) << 23)));
}

// Drops the low `count` bits, rounding to nearest even. A carry runs on into the exponent.
TW_INLINE uint32_t round_off_bits(uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1U)) >> count;
}

TW_INLINE uint16_t f32_to_f16(float value) {
  const uint32_t sign = bit_cast<uint32_t>(value) >> 16 & 0x8000U;
  const float magnitude = std::fabs(value);
  uint32_t bits = 0;
  if (std::isnan(value)) {
    bits = 0x7e00U;
  } else if (magnitude >= 0x1p16F) {
    bits = 0x7c00U;
  } else if (magnitude < 0x1p-14F) {
    // Floats in [0.5, 1) are spaced like f16's subnormals, so the addition does the rounding.
    bits = bit_cast<uint32_t>(magnitude + 0.5F) - bit_cast<uint32_t>(0.5F);
  } else {
    bits = round_off_bits(bit_cast<uint32_t>(magnitude) - ((127U - 15U) << 23), 13);
  }
  return static_cast<uint16_t>(sign | bits);
}

TW_INLINE uint16_t f32_to_bf16(float value) {
  const auto bits = bit_cast<uint32_t>(value);
  return static_cast<uint16_t>(std::isnan(value) ? bits >> 16 | 0x40U : round_off_bits(bits, 16));
}

TW_INLINE float exp2_fast(float x) {
  return std::exp2(x);
}

TW_INLINE float reciprocal_fast(float x) {
  return 1.0F / x;
}

TW_INLINE float reciprocal_root_fast(float x) {
  return 1.0F / std::sqrt(x);
}

TW_INLINE float log2_fast(float x) {
  return std::log2(x);
}

TW_INLINE double round_to_even(double x) {
  return std::nearbyint(x);
}

}  // namespace tw
