// The element types, and conversions between them and the types that arithmetic is done in.
#pragma once

#include "common/small_floats.h"

namespace tw {

// The values are those of tw_dtype.
// clang-format off
enum class DType : int32_t {
  f32 = 1, f16, bf16, i8, i32, boolean, f64, i64, u8,
  e4m3, e5m2, e4m3_fnuz, e5m2_fnuz, e2m3, e3m2, e2m1, e8m0,
  e2m1_x2, i4_x2, u4_x2,
  complex_f32, complex_f64
};
// clang-format on

struct F16 {
  uint16_t bits;
};

struct BF16 {
  uint16_t bits;
};

TW_INLINE constexpr SmallFloatFormat small_float_format(DType dtype) {
  switch (dtype) {
    case DType::e4m3:
      return {4, 3, 7, Specials::all_ones};
    case DType::e5m2:
      return {5, 2, 15, Specials::ieee};
    case DType::e4m3_fnuz:
      return {4, 3, 8, Specials::negative_zero};
    case DType::e5m2_fnuz:
      return {5, 2, 16, Specials::negative_zero};
    case DType::e2m3:
      return {2, 3, 1, Specials::none};
    case DType::e3m2:
      return {3, 2, 3, Specials::none};
    case DType::e8m0:
      return {8, 0, 127, Specials::all_ones};  // its sign bit would lie past the byte
    default:
      return {2, 1, 1, Specials::none};
  }
}

template <DType dtype>
struct SmallFloat {
  uint8_t bits;

  static TW_INLINE constexpr SmallFloatFormat format() { return small_float_format(dtype); }
};

using E4M3 = SmallFloat<DType::e4m3>;
using E5M2 = SmallFloat<DType::e5m2>;

template <class T>
constexpr bool is_small_float = requires {
  T::format();
};

template <class A, class B>
constexpr bool same_type = false;
template <class A>
inline constexpr bool same_type<A, A> = true;

template <bool condition, class IfTrue, class IfFalse>
struct Choice {
  using Type = IfTrue;
};
template <class IfTrue, class IfFalse>
struct Choice<false, IfTrue, IfFalse> {
  using Type = IfFalse;
};
template <bool condition, class IfTrue, class IfFalse>
using Choose = typename Choice<condition, IfTrue, IfFalse>::Type;

// The type in which products of T are added up.
template <class T>
using SumOf = Choose<same_type<T, int8_t>, int32_t, Choose<same_type<T, double>, double, float>>;

TW_INLINE float add_sums(float a, float b) {
  return a + b;
}

TW_INLINE double add_sums(double a, double b) {
  return a + b;
}

// Wraps, as the matrix instructions do.
TW_INLINE int32_t add_sums(int32_t a, int32_t b) {
  return static_cast<int32_t>(static_cast<uint32_t>(a) + static_cast<uint32_t>(b));
}

// Calls `function` with a value of the C++ type that `dtype` stands for: f32, f16, bf16, i8, i32 or
// bool, which is a byte.
template <class Function>
TW_INLINE decltype(auto) with_type(DType dtype, Function&& function) {
  switch (dtype) {
    case DType::f16:
      return function(F16{});
    case DType::bf16:
      return function(BF16{});
    case DType::i8:
    case DType::boolean:
      return function(int8_t{});
    case DType::i32:
      return function(int32_t{});
    default:
      return function(float{});
  }
}

// The same for every type whose element is one real number.
template <class Function>
TW_INLINE decltype(auto) with_any_type(DType dtype, Function&& function) {
  switch (dtype) {
    case DType::f64:
      return function(double{});
    case DType::i64:
      return function(int64_t{});
    case DType::u8:
      return function(uint8_t{});
    case DType::e4m3:
      return function(E4M3{});
    case DType::e5m2:
      return function(E5M2{});
    case DType::e4m3_fnuz:
      return function(SmallFloat<DType::e4m3_fnuz>{});
    case DType::e5m2_fnuz:
      return function(SmallFloat<DType::e5m2_fnuz>{});
    case DType::e2m3:
      return function(SmallFloat<DType::e2m3>{});
    case DType::e3m2:
      return function(SmallFloat<DType::e3m2>{});
    case DType::e2m1:
      return function(SmallFloat<DType::e2m1>{});
    case DType::e8m0:
      return function(SmallFloat<DType::e8m0>{});
    default:
      return with_type(dtype, function);
  }
}

// An element's value as a float or a double.
template <class Real, class T>
TW_INLINE Real widen(T element) {
  if constexpr (same_type<T, F16>) {
    return f16_to_f32(element.bits);
  } else if constexpr (same_type<T, BF16>) {
    return bit_cast<float>(static_cast<uint32_t>(element.bits) << 16);
  } else if constexpr (is_small_float<T>) {
    return T::format().decode(element.bits);
  } else {
    return static_cast<Real>(element);
  }
}

// The nearest element to a value, ties to even. Small floats saturate. So do integers, which take
// NaN as 0.
template <class T, class Real>
TW_INLINE T narrow(Real value) {
  if constexpr (same_type<T, F16>) {
    return F16{f32_to_f16(static_cast<float>(value))};
  } else if constexpr (same_type<T, BF16>) {
    return BF16{f32_to_bf16(static_cast<float>(value))};
  } else if constexpr (is_small_float<T>) {
    return T{T::format().encode(static_cast<float>(value))};
  } else if constexpr (same_type<T, float> || same_type<T, double>) {
    return static_cast<T>(value);
  } else {
    constexpr bool is_signed = static_cast<T>(-1) < 0;
    constexpr uint64_t limit = uint64_t{1} << (8 * sizeof(T) - (is_signed ? 1 : 0));
    constexpr double least = is_signed ? -static_cast<double>(limit) : 0;
    const double whole = round_to_even(value);
    if (whole >= static_cast<double>(limit)) {
      return static_cast<T>(limit - 1);
    }
    if (whole < least) {
      return static_cast<T>(least);
    }
    return whole == whole ? static_cast<T>(whole) : T{0};
  }
}

}  // namespace tw
