// The number formats and the activations that host and device code share.
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "common/activations.h"
#include "core/dtype.h"
#include "reference/activations.h"

namespace tw {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

// IEEE 754's definition of a 16-bit format, in arithmetic that shares nothing with ours.
template <class T>
class Format : public testing::Test {
 protected:
  static constexpr int fraction_bits = same_type<T, F16> ? 10 : 7;
  static constexpr int bias = same_type<T, F16> ? 15 : 127;
  static constexpr uint16_t infinity_bits = (2 * bias + 1) << fraction_bits;

  // Takes infinity's pattern as the power of two that follows the largest number.
  static double magnitude(int bits) {
    const int exponent = bits >> fraction_bits;
    const int fraction = bits % (1 << fraction_bits);
    const int significand = exponent == 0 ? fraction : fraction + (1 << fraction_bits);
    return std::ldexp(significand, std::max(exponent, 1) - bias - fraction_bits);
  }

  static void expect_rounds_to(float value, int bits) {
    ASSERT_EQ(narrow<T>(value).bits, bits) << value;
    ASSERT_EQ(narrow<T>(-value).bits, bits | 0x8000) << -value;
  }
};

using Formats = testing::Types<F16, BF16>;
TYPED_TEST_SUITE(Format, Formats);

TYPED_TEST(Format, EveryPatternWidensToItsValue) {
  for (int bits = 0; bits <= 0xffff; ++bits) {
    const auto value = widen<float>(TypeParam{static_cast<uint16_t>(bits)});
    const int unsigned_bits = bits & 0x7fff;
    ASSERT_EQ(std::signbit(value), bits != unsigned_bits) << bits;
    ASSERT_EQ(std::isnan(value), unsigned_bits > this->infinity_bits) << bits;
    ASSERT_EQ(std::isinf(value), unsigned_bits == this->infinity_bits) << bits;
    if (std::isfinite(value)) {
      ASSERT_EQ(std::abs(value), this->magnitude(unsigned_bits)) << bits;
    }
  }
}

TYPED_TEST(Format, EveryIntervalRoundsToItsNearerEndAndTiesToEven) {
  for (int bits = 0; bits < this->infinity_bits && !this->HasFailure(); ++bits) {
    const auto low = static_cast<float>(this->magnitude(bits));
    const auto high = static_cast<float>(this->magnitude(bits + 1));
    const auto tie = static_cast<float>((this->magnitude(bits) + this->magnitude(bits + 1)) / 2);
    this->expect_rounds_to(low, bits);
    this->expect_rounds_to(std::nextafter(low, infinity), bits);
    this->expect_rounds_to(std::nextafter(tie, 0.0F), bits);
    this->expect_rounds_to(tie, bits + bits % 2);
    this->expect_rounds_to(std::nextafter(tie, infinity), bits + 1);
    this->expect_rounds_to(std::nextafter(high, 0.0F), bits + 1);
  }
  this->expect_rounds_to(std::numeric_limits<float>::max(), this->infinity_bits);
  this->expect_rounds_to(infinity, this->infinity_bits);
}

// A payload in the low bits alone must not be rounded off, leaving infinity, nor carry into 0.
TYPED_TEST(Format, NanStaysNan) {
  for (const uint32_t bits : {0x7f800001U, 0x7fc00000U, 0x7fffffffU, 0xff800001U, 0xffffffffU}) {
    EXPECT_TRUE(std::isnan(widen<float>(narrow<TypeParam>(bit_cast<float>(bits))))) << bits;
  }
}

TEST(Integers, RoundToEvenAndSaturate) {
  EXPECT_EQ(narrow<int8_t>(2.5), 2);
  EXPECT_EQ(narrow<int8_t>(-3.5), -4);
  EXPECT_EQ(narrow<int8_t>(127.5), 127);
  EXPECT_EQ(narrow<int8_t>(-129.0), -128);
  EXPECT_EQ(narrow<int32_t>(2147483646.6), 2147483647);
  EXPECT_EQ(narrow<int32_t>(infinity), std::numeric_limits<int32_t>::max());
  EXPECT_EQ(narrow<int32_t>(-infinity), std::numeric_limits<int32_t>::min());
  EXPECT_EQ(narrow<int32_t>(std::nan("")), 0);
}

// The values themselves are compared with ml_dtypes' in the Python tests.
TEST(SmallFloats, EveryFiniteValueComesBack) {
  for (const TypeInfo& type : type_table) {
    const SmallFloatFormat format = small_float_format(type.dtype);
    const uint32_t patterns = std::min(2 * format.sign_bit(), 256U);
    for (uint32_t bits = 0; type.kind == TypeKind::small_float && bits < patterns; ++bits) {
      if (std::isfinite(format.decode(bits))) {
        ASSERT_EQ(format.encode(format.decode(bits)), bits) << type.name;
      }
    }
  }
  EXPECT_EQ(widen<float>(narrow<E4M3>(infinity)), 448);
  EXPECT_EQ(widen<float>(narrow<E5M2>(-1e9)), -57344);
}

TEST(TypeTable, AgreesWithTheTypes) {
  for (const TypeInfo& type : type_table) {
    EXPECT_EQ(&info(type.dtype), &type);
    EXPECT_EQ(parse_dtype(type.name), type.dtype);
    if (type.kind != TypeKind::pair && type.kind != TypeKind::complex) {
      with_any_type(type.dtype, [&]<class T>(T) {
        EXPECT_EQ(sizeof(T), type.size);
        EXPECT_EQ(std::is_integral_v<T>, !type.is_any_float());
      });
    }
  }
  EXPECT_EQ(parse_dtype("BF16"), DType::bf16);
}

TEST(Activations, FollowTheirDefinitions) {
  for (int step = -30'000; step <= 30'000; ++step) {
    const float x = static_cast<float>(step) / 1000;
    const double tolerance = 6 * 0x1p-24 * std::abs(x);
    ASSERT_EQ(relu(x), reference::activate(TW_ACTIVATION_RELU, x));
    ASSERT_NEAR(gelu(x), reference::activate(TW_ACTIVATION_GELU, x), tolerance) << x;
    ASSERT_NEAR(gelu_tanh(x), reference::activate(TW_ACTIVATION_GELU_TANH, x), tolerance) << x;
    ASSERT_NEAR(silu(x), reference::activate(TW_ACTIVATION_SILU, x), tolerance) << x;
  }
}

TEST(Activations, KeepNanAndDoNotOverflow) {
  for (float (*activation)(float) : {relu<float>, gelu, gelu_tanh, silu}) {
    EXPECT_TRUE(std::isnan(activation(std::nanf(""))));
    EXPECT_EQ(activation(3e38F), 3e38F);
    EXPECT_EQ(activation(-3e38F), 0);
    EXPECT_EQ(activation(infinity), infinity);
  }
}

}  // namespace
}  // namespace tw
