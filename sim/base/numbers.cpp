#include "base/numbers.h"

#include <algorithm>

namespace tw::sim {
namespace {

using Specials = SmallFloat::Specials;

uint32_t sign_bit(const SmallFloat& format) {
  return 1U << (format.exponent_bits + format.fraction_bits);
}

uint32_t largest_finite(const SmallFloat& format) {
  if (format.specials == Specials::ieee) {
    return sign_bit(format) - (1U << format.fraction_bits) - 1;
  }
  return sign_bit(format) - (format.specials == Specials::one_nan ? 2 : 1);
}

}  // namespace

float SmallFloat::decode(uint32_t bits) const {
  const bool is_negative = (bits & sign_bit(*this)) != 0;
  const uint32_t magnitude = bits & (sign_bit(*this) - 1);
  const auto exponent = static_cast<int>(magnitude >> fraction_bits);
  const uint32_t fraction = magnitude & low_bits(fraction_bits);
  const uint32_t significand = exponent == 0 ? fraction : fraction | 1U << fraction_bits;
  float value =
      std::ldexp(static_cast<float>(significand), std::max(exponent, 1) - bias - fraction_bits);
  if (magnitude > largest_finite(*this)) {
    value = fraction == 0 ? INFINITY : NAN;
  } else if (specials == Specials::minus_zero_is_nan && is_negative && magnitude == 0) {
    value = NAN;
  }
  return is_negative ? -value : value;
}

uint32_t SmallFloat::encode(float value, Rounding rounding, bool saturates) const {
  const bool has_minus_zero = specials != Specials::minus_zero_is_nan;
  const uint32_t sign = std::signbit(value) ? sign_bit(*this) : 0;
  const uint32_t largest = largest_finite(*this);
  const uint32_t overflow = has_minus_zero ? sign | (largest + 1) : sign_bit(*this);
  if (specials == Specials::none && !(std::fabs(value) < decode(largest))) {
    return sign | largest;
  }
  if (!std::isfinite(value)) {
    const bool has_own_nan = specials == Specials::ieee && std::isnan(value);
    return has_own_nan ? overflow | 1U << (fraction_bits - 1) : overflow;
  }
  const int exponent = std::max(value == 0 ? -bias : std::ilogb(value), 1 - bias);
  const double steps = std::ldexp(std::fabs(double{value}), fraction_bits - exponent);
  const bool is_outward = rounding == (sign != 0 ? Rounding::down : Rounding::up);
  double whole = is_outward ? std::ceil(steps) : std::floor(steps);
  if (rounding == Rounding::nearest) {
    whole = roundeven(steps);
  }
  const uint32_t magnitude = ((exponent + bias - 1) << fraction_bits) + static_cast<int>(whole);
  if (magnitude > largest) {
    const bool overflows = !saturates && (is_outward || rounding == Rounding::nearest);
    return overflows ? overflow : sign | largest;
  }
  return magnitude == 0 && !has_minus_zero ? 0 : sign | magnitude;
}

uint32_t SmallFloat::encode_stochastically(float value, uint32_t random, bool saturates) const {
  if (value == 0 || !std::isfinite(value)) {
    return encode(value, Rounding::nearest);
  }
  const int last_place = std::max(std::ilogb(value), 1 - bias) - fraction_bits;
  const double steps = std::ldexp(double{std::fabs(value)}, -last_place) + random * 0x1p-32;
  const auto rounded = static_cast<float>(std::ldexp(std::floor(steps), last_place));
  return encode(std::copysign(rounded, value), Rounding::nearest, saturates);
}

}  // namespace tw::sim
