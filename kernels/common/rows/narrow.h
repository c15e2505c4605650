// Rounds a quantiser's elements and scales to their types.
//
// The results are those of narrow<T>(). These forms have no branch, so that a CPU's compiler turns
// a loop of them into vectors, and a GPU spends a dozen instructions on each.
#pragma once

#include "common/formats.h"

namespace tw::rows {

constexpr uint32_t exponent_mask = 0x7f800000;

// Rounds by one addition: of a float whose last place is the element's last place.
class ElementRounder {
 public:
  explicit TW_INLINE ElementRounder(DType dtype)
      : format_(small_float_format(dtype)), largest_(bit_cast<uint32_t>(largest_of(dtype))) {}

  static TW_INLINE float largest_of(DType dtype) {
    const SmallFloatFormat format = small_float_format(dtype);
    return dtype == DType::i8 ? 127 : format.decode(format.largest());
  }

  // The nearest element to a number that is not negative.
  [[nodiscard]] TW_INLINE float nearest(float value) const {
    const uint32_t size = smaller(bit_cast<uint32_t>(value), largest_);
    return (bit_cast<float>(size) + rounder(size)) - rounder(size);
  }

  // The element is the lowest byte.
  [[nodiscard]] TW_INLINE uint32_t bits(float value) const {
    const uint32_t given = bit_cast<uint32_t>(value) & 0x7fffffffU;
    const uint32_t size = smaller(given, largest_);
    const auto code = bit_cast<uint32_t>(bit_cast<float>(size) + rounder(size));
    const uint32_t sign_bit = format_.sign_bit();
    const uint32_t sign =
        bit_cast<uint32_t>(value) >> (31 - format_.exponent_bits - format_.fraction_bits) &
        sign_bit;
    const bool is_fnuz = format_.specials == Specials::negative_zero;
    const uint32_t nan = format_.specials == Specials::none ? 0 : sign_bit - (is_fnuz ? 0 : 1);
    // Where zero has no sign, only a magnitude of 1 or more carries into the sign's place.
    const uint32_t allowed = is_fnuz ? code + (sign_bit - 1) : sign_bit;
    return given > exponent_mask ? nan : code | (sign & allowed);
  }

  static TW_INLINE uint32_t integer_bits(float value) {
    const uint32_t given = bit_cast<uint32_t>(value) & 0x7fffffffU;
    const uint32_t sign = bit_cast<uint32_t>(value) & 0x80000000U;
    const uint32_t size = smaller(given, bit_cast<uint32_t>(127.0F) + (sign >> 14));  // or 128
    const auto code = bit_cast<uint32_t>(bit_cast<float>(size | sign) + 0x1.8p23F);
    return given > exponent_mask ? 0 : code;
  }

 private:
  // Its low bits hold the element's exponent, less the 1 that a normal number's first bit adds.
  [[nodiscard]] TW_INLINE float rounder(uint32_t size) const {
    const uint32_t least = (128 - format_.bias) << 23;
    const uint32_t dropped = 23 - format_.fraction_bits;
    const uint32_t exponent = larger(size & exponent_mask, least);
    return bit_cast<float>(exponent + (exponent >> dropped) +
                           ((dropped << 23) - (least >> dropped)));
  }

  SmallFloatFormat format_;
  uint32_t largest_;
};

// `scale` is NaN, or a positive number that the type holds.
TW_INLINE void store_scale(void* scales, DType dtype, int64_t offset, float scale) {
  if (dtype == DType::f32) {
    static_cast<float*>(scales)[offset] = scale;
  } else {
    static_cast<uint8_t*>(scales)[offset] =
        static_cast<uint8_t>(dtype == DType::e8m0 ? bit_cast<uint32_t>(scale) >> 23
                                                  : ElementRounder(DType::e4m3).bits(scale));
  }
}

}  // namespace tw::rows
