// Floats of eight bits or fewer, described by their fields, and their conversions from and to f32.
#pragma once

#include "common/arithmetic.h"

namespace tw {

// Which bit patterns are not finite numbers.
enum class Specials : int32_t {
  none,
  ieee,           // the highest exponent holds Inf and NaN
  all_ones,       // that magnitude alone is NaN
  negative_zero,  // that pattern is NaN
};

struct SmallFloatFormat {
  int exponent_bits;
  int fraction_bits;
  int bias;
  Specials specials;

  [[nodiscard]] TW_INLINE constexpr uint32_t sign_bit() const {
    return 1U << (exponent_bits + fraction_bits);
  }

  // The bits of the largest finite value.
  [[nodiscard]] TW_INLINE constexpr uint32_t largest() const {
    const uint32_t reserved =
        specials == Specials::ieee ? 1U << fraction_bits : (specials == Specials::all_ones ? 1 : 0);
    return sign_bit() - 1 - reserved;
  }

  [[nodiscard]] TW_INLINE float decode(uint32_t bits) const {
    constexpr uint32_t infinite = 0x7f800000;
    constexpr uint32_t not_a_number = 0x7fc00000;
    const uint32_t magnitude = bits & (sign_bit() - 1);
    uint32_t wide = (magnitude << (23 - fraction_bits)) + ((127 - bias) << 23);
    if (magnitude > largest() || (specials == Specials::negative_zero && bits == sign_bit())) {
      wide = specials == Specials::ieee && magnitude == largest() + 1 ? infinite : not_a_number;
    } else if (fraction_bits == 0) {
      wide = larger(wide, 1U << 22);  // e8m0 has no zero, and its least value is subnormal in f32
    } else if (magnitude >> fraction_bits == 0) {
      wide = bit_cast<uint32_t>(static_cast<float>(magnitude) * power_of_two(least_exponent()));
    }
    return bit_cast<float>((bits & sign_bit()) != 0 ? wide | 1U << 31 : wide);
  }

  // Rounds to nearest even, and saturates: infinities too. A format with no NaN takes it as 0.
  [[nodiscard]] TW_INLINE uint8_t encode(float value) const {
    const uint32_t wide = bit_cast<uint32_t>(value) & 0x7fffffffU;
    if (wide > 0x7f800000U) {
      return specials == Specials::none
                 ? 0
                 : (specials == Specials::negative_zero ? sign_bit() : sign_bit() - 1);
    }
    const uint32_t magnitude = smaller(rounded(wide), largest());
    const bool is_negative =
        wide != bit_cast<uint32_t>(value) && (magnitude > 0 || specials != Specials::negative_zero);
    return is_negative ? magnitude | sign_bit() : magnitude;
  }

 private:
  [[nodiscard]] TW_INLINE int least_exponent() const { return 1 - bias - fraction_bits; }

  static TW_INLINE float power_of_two(int exponent) {
    return bit_cast<float>((127 + exponent) << 23);
  }

  // The nearest magnitude to that of an f32, if the exponent had no upper limit.
  [[nodiscard]] TW_INLINE uint32_t rounded(uint32_t wide) const {
    if (fraction_bits > 0 && wide < static_cast<uint32_t>(128 - bias) << 23) {
      // Floats of this size are spaced like the subnormals, so the addition does the rounding.
      const float rounder = power_of_two(least_exponent() + 23);
      return bit_cast<uint32_t>(bit_cast<float>(wide) + rounder) - bit_cast<uint32_t>(rounder);
    }
    const int dropped = 23 - fraction_bits;
    const uint32_t moved = wide - ((127 - bias) << 23);
    return (moved + (1U << (dropped - 1)) - 1 + (moved >> dropped & 1U)) >> dropped;
  }
};

}  // namespace tw
