// The element types, and conversions between them and the types that arithmetic is done in.
#pragma once

#include "prelude/prelude.h"

namespace tw {

// The values are those of tw_dtype.
enum class DType : int32_t { f32 = 1, f16, bf16, i8, i32, boolean };

struct F16 {
  uint16_t bits;
};

struct BF16 {
  uint16_t bits;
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
using SumOf = Choose<same_type<T, int8_t>, int32_t, float>;

TW_INLINE float add_sums(float a, float b) {
  return a + b;
}

// Wraps, as the matrix instructions do.
TW_INLINE int32_t add_sums(int32_t a, int32_t b) {
  return static_cast<int32_t>(static_cast<uint32_t>(a) + static_cast<uint32_t>(b));
}

// Calls `function` with a value of the C++ type that `dtype` stands for. A bool is a byte.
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
    case DType::f32:
      break;
  }
  return function(float{});
}

// An element's value as a float or a double.
template <class Real, class T>
TW_INLINE Real widen(T element) {
  if constexpr (same_type<T, F16>) {
    return f16_to_f32(element.bits);
  } else if constexpr (same_type<T, BF16>) {
    return bit_cast<float>(static_cast<uint32_t>(element.bits) << 16);
  } else {
    return static_cast<Real>(element);
  }
}

// The nearest element to a value, ties to even. Integers saturate, and take NaN as 0.
template <class T, class Real>
TW_INLINE T narrow(Real value) {
  if constexpr (same_type<T, F16>) {
    return F16{f32_to_f16(static_cast<float>(value))};
  } else if constexpr (same_type<T, BF16>) {
    return BF16{f32_to_bf16(static_cast<float>(value))};
  } else if constexpr (same_type<T, float>) {
    return static_cast<float>(value);
  } else {
    constexpr auto limit = static_cast<double>(int64_t{1} << (8 * sizeof(T) - 1));
    const double whole = round_to_even(value);
    if (whole >= limit) {
      return static_cast<T>(limit - 1);
    }
    if (whole < -limit) {
      return static_cast<T>(-limit);
    }
    return whole == whole ? static_cast<T>(whole) : T{0};
  }
}

}  // namespace tw
