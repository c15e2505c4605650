// Rounds a GPU lane's values to a quantiser's elements, with the same results as ElementRounder.
//
// That takes a dozen integer instructions for each, which is slower than memory. So most types have
// a shorter way here.
#pragma once

#include "common/rows/narrow.h"
#include "common/rows/run.h"
#include "prelude/fp8.h"

namespace tw::portable {

template <DType out_type, int width>
class Narrowed {
 public:
  using Real = Run<float, width>;
  static constexpr bool is_packed = out_type == DType::e2m1_x2;

  // The elements' bytes, in the widest parts that they come in.
  static TW_INLINE auto of(const Real& value) {
    constexpr bool is_fp8 = out_type == DType::e4m3 || out_type == DType::e5m2;
    constexpr bool is_fp6 = out_type == DType::e2m3 || out_type == DType::e3m2;
    constexpr bool is_fnuz = out_type == DType::e4m3_fnuz || out_type == DType::e5m2_fnuz;
    if constexpr (rounds_to_fp8 && is_fp8 && width > 1) {
      return fp8_pairs<small_float_format(out_type).exponent_bits>(value);
    } else if constexpr (rounds_to_fp8 && is_fp6 && width >= 4) {
      return fp6_words(value);
    } else if constexpr (rounds_to_fp8 && is_fnuz && width >= 4) {
      return fnuz_words(value);
    } else if constexpr (is_packed && width == 1) {
      const uint32_t own = element(value.parts[0]) & 15;
      return static_cast<uint8_t>(own | exchange_lanes(own, 1) << 4);
    } else if constexpr (is_packed) {
      using Part = Choose<width == 8, uint32_t, Choose<width == 4, uint16_t, uint8_t>>;
      return static_cast<Part>(e2m1_word(value));
    } else {
      Vector<uint8_t, width> bytes;
#pragma unroll
      for (int index = 0; index < width; ++index) {
        bytes[index] = static_cast<uint8_t>(element(value.parts[index]));
      }
      return bytes;
    }
  }

 private:
  using Words = Vector<uint32_t, (width + 3) / 4>;

  static TW_INLINE uint32_t element(float value) {
    return out_type == DType::i8 ? rows::ElementRounder::integer_bits(value)
                                 : rows::ElementRounder(out_type).bits(value);
  }

  // A magnitude's three bits rise along three straight lines, which start at even codes. So each
  // line's share can be rounded as it is added to a float that holds four codes in its last places.
  // That spares the integer units, which would otherwise be the limit.
  static TW_INLINE uint32_t e2m1_word(const Real& value) {
    constexpr float whole = 0x1p23F;
    float codes[2] = {whole, whole};
    uint32_t signs = 0;
#pragma unroll
    for (int index = width - 1; index >= 0; --index) {
      float& code = codes[index / 4];
      code = multiply_add(code, 16, -15 * whole);
#pragma unroll
      for (int line = 0; line < 3; ++line) {
        const float along = saturate(multiply_add(magnitude(value.parts[index]), 0.5F, -line));
        code = multiply_add(along, 4 >> line, code);
      }
      signs = (uint64_t{signs} << 32 | bit_cast<uint32_t>(value.parts[index])) >> 28;
    }
    return (signs & 0x88888888U) | (bit_cast<uint32_t>(codes[0]) & 0xffffU) |
           bit_cast<uint32_t>(codes[1]) << 16;
  }

  template <int exponent_bits>
  static TW_INLINE Vector<uint16_t, width / 2> fp8_pairs(const Real& value) {
    Vector<uint16_t, width / 2> pairs;
#pragma unroll
    for (int index = 0; index < width / 2; ++index) {
      pairs[index] =
          f32_to_fp8_pair<exponent_bits>(value.parts[2 * index], value.parts[2 * index + 1]);
    }
    return pairs;
  }

  // The FP8 codes of size(|x|), for each x.
  template <int exponent_bits, class Size>
  static TW_INLINE Words fp8_words(const Real& value, Size size) {
    Real sizes;
#pragma unroll
    for (int index = 0; index < width; ++index) {
      sizes.parts[index] = size(magnitude(value.parts[index]));
    }
    return bit_cast<Words>(fp8_pairs<exponent_bits>(sizes));
  }

  // FP6's magnitudes are the lowest 32 codes of the FP8 with as many fraction bits.
  static TW_INLINE Words fp6_words(const Real& value) {
    constexpr bool is_e2m3 = out_type == DType::e2m3;
    constexpr int exponent_bits = is_e2m3 ? 4 : 5;
    Words words = fp8_words<exponent_bits>(value, [](float size) {
      return is_e2m3 ? smaller(saturate(size / 8), 7.5F / 8) * 0x1p-3F
                     : smaller(saturate(size / 32), 28.0F / 32) * 0x1p-7F;
    });
    const auto signs = bit_cast<Words>(fp8_pairs<exponent_bits>(value));
#pragma unroll
    for (int index = 0; index < width / 4; ++index) {
      words[index] |= signs[index] >> 2 & 0x20202020U;
    }
    return words;
  }

  // An FNUZ code is the OCP code of twice the number. That would leave OCP's range, so the codes
  // past that of 1 are counted apart. NaN is a sign alone, and zero has none.
  static TW_INLINE Words fnuz_words(const Real& value) {
    constexpr int exponent_bits = small_float_format(out_type).exponent_bits;
    constexpr uint32_t ones = exponent_bits == 4 ? 0x38383838U : 0x3c3c3c3cU;
    Words words = fp8_words<exponent_bits>(value, [](float size) { return 2 * saturate(size); });
    const Words past_one = fp8_words<exponent_bits>(value, [](float size) {
      return smaller(maximum(size, 1), exponent_bits == 4 ? 240.0F : 57344.0F);
    });
    const auto given = bit_cast<Words>(fp8_pairs<exponent_bits>(value));
#pragma unroll
    for (int index = 0; index < width / 4; ++index) {
      const uint32_t codes = words[index] + past_one[index] - ones;
      const uint32_t is_nan = (given[index] & 0x7f7f7f7fU) + 0x01010101U;
      words[index] = codes | (((given[index] & (codes + 0x7f7f7f7fU)) | is_nan) & 0x80808080U);
    }
    return words;
  }
};

}  // namespace tw::portable
