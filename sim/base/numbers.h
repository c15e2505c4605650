// Bit fields, and the small floating-point formats.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace tw::sim {

using std::bit_cast;

template <class T = uint32_t>
constexpr T low_bits(int count) {
  return count >= static_cast<int>(8 * sizeof(T)) ? ~T{0} : (T{1} << count) - 1;
}

constexpr uint32_t field(uint64_t word, int first, int count) {
  return static_cast<uint32_t>(word >> first) & low_bits(count);
}

constexpr int32_t signed_field(uint32_t word, int first, int count) {
  return static_cast<int32_t>(word << (32 - first - count)) >> (32 - count);
}

constexpr bool has_bit(uint64_t word, int index) {
  return (word >> index & 1) != 0;
}

constexpr uint64_t round_up(uint64_t value, uint64_t step) {
  return (value + step - 1) / step * step;
}

constexpr uint32_t reverse_bits(uint32_t x) {
  x = (x & 0x55555555) << 1 | (x >> 1 & 0x55555555);
  x = (x & 0x33333333) << 2 | (x >> 2 & 0x33333333);
  return __builtin_bswap32((x & 0x0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f));
}

// The searches for a bit give -1 when there is none.
template <class T>
constexpr int32_t first_one_from_top(T x) {
  return x == 0 ? -1 : std::countl_zero(x);
}

template <class T>
constexpr int32_t first_one_from_bottom(T x) {
  return x == 0 ? -1 : std::countr_zero(x);
}

template <class T>
constexpr int32_t first_unlike_sign(T x) {
  return first_one_from_top<T>(x >> (8 * sizeof(T) - 1) != 0 ? ~x : x);
}

// These conversions have no branches, so that loops over them vectorize.
inline float from_f16(uint32_t bits) {
  const uint32_t shifted = (bits & 0x7fff) << 13;
  const uint32_t exponent = bits & 0x7c00;
  const uint32_t normal = shifted + (exponent == 0x7c00 ? 224U << 23 : 112U << 23);
  const float subnormal = static_cast<float>(static_cast<int32_t>(bits & 0x3ff)) * 0x1p-24F;
  const uint32_t is_subnormal = exponent == 0 ? ~0U : 0;
  return bit_cast<float>((bit_cast<uint32_t>(subnormal) & is_subnormal) | (normal & ~is_subnormal) |
                         (bits & 0x8000) << 16);
}

inline uint32_t to_f16(float value) {
  const uint32_t magnitude = bit_cast<uint32_t>(value) & 0x7fffffff;
  // Floats in [0.5, 1) are spaced like f16's subnormals, so the addition does the rounding.
  const uint32_t subnormal = bit_cast<uint32_t>(bit_cast<float>(magnitude) + 0.5F) - 0x3f000000;
  const uint32_t normal = (magnitude - (112U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  const uint32_t is_subnormal = magnitude < 113U << 23 ? ~0U : 0;
  const uint32_t rounded = (subnormal & is_subnormal) | (normal & ~is_subnormal);
  const uint32_t nan = magnitude > 0x7f800000 ? 0x200 | (magnitude >> 13 & 0x3ff) : 0;
  return (rounded < 0x7c00 ? rounded : 0x7c00) | nan | (bit_cast<uint32_t>(value) >> 16 & 0x8000);
}

inline float from_bf16(uint32_t bits) {
  return bit_cast<float>(bits << 16);
}

inline uint32_t to_bf16(float value) {
  const auto bits = bit_cast<uint32_t>(value);
  return std::isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

inline float flush_subnormal(float x) {
  const auto bits = bit_cast<uint32_t>(x);
  return bit_cast<float>((bits & 0x7f800000) == 0 ? bits & 0x80000000 : bits);
}

// Truncates, saturates, and takes NaN as 0.
template <class Integer, class Real>
Integer saturate(Real x) {
  using Limits = std::numeric_limits<Integer>;
  if (x >= static_cast<Real>(Limits::max())) {
    return Limits::max();
  }
  if (x <= static_cast<Real>(Limits::min())) {
    return Limits::min();
  }
  return std::isnan(x) ? 0 : static_cast<Integer>(x);
}

// Numbered as in the MODE register.
enum class Rounding : uint8_t { nearest, up, down, to_zero };

struct SmallFloat {
  enum class Specials : uint8_t {
    ieee,
    one_nan,            // all ones; no infinity
    minus_zero_is_nan,  // no infinity
    none                // so it always saturates
  };

  int exponent_bits;
  int fraction_bits;
  int bias;
  Specials specials;

  [[nodiscard]] float decode(uint32_t bits) const;

  // With `saturates`, a finite value that is too large gives the largest finite one.
  [[nodiscard]] uint32_t encode(float value, Rounding rounding, bool saturates = false) const;

  // Adds the top bits of `random` below the last place kept, and truncates.
  [[nodiscard]] uint32_t encode_stochastically(float value, uint32_t random, bool saturates) const;

  [[nodiscard]] int bits() const { return 1 + exponent_bits + fraction_bits; }
};

inline constexpr SmallFloat f16_format = {5, 10, 15, SmallFloat::Specials::ieee};
inline constexpr SmallFloat bf16_format = {8, 7, 127, SmallFloat::Specials::ieee};
inline constexpr SmallFloat e4m3_format = {4, 3, 7, SmallFloat::Specials::one_nan};
inline constexpr SmallFloat e5m2_format = {5, 2, 15, SmallFloat::Specials::ieee};
inline constexpr SmallFloat e4m3_fnuz_format = {4, 3, 8, SmallFloat::Specials::minus_zero_is_nan};
inline constexpr SmallFloat e5m2_fnuz_format = {5, 2, 16, SmallFloat::Specials::minus_zero_is_nan};
inline constexpr SmallFloat e2m3_format = {2, 3, 1, SmallFloat::Specials::none};
inline constexpr SmallFloat e3m2_format = {3, 2, 3, SmallFloat::Specials::none};
inline constexpr SmallFloat e2m1_format = {2, 1, 1, SmallFloat::Specials::none};

// A block's scale: an exponent in the low byte, and no more.
inline float from_e8m0(uint32_t bits) {
  const uint32_t exponent = bits & 0xff;
  if (exponent == 0 || exponent == 0xff) {
    return exponent == 0 ? 0x1p-127F : NAN;
  }
  return bit_cast<float>(exponent << 23);
}

// gfx950's generator, a shift register.
constexpr uint32_t next_random(uint32_t state) {
  return state << 1 ^ (has_bit(state, 31) ? 197 : 0);
}

}  // namespace tw::sim
