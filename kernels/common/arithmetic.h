// Integer arithmetic for tiling.
#pragma once

#include "prelude/prelude.h"

namespace tw {

template <class A, class B>
TW_INLINE constexpr auto divide_up(A count, B step) {
  return (count + step - 1) / step;
}

template <class A, class B>
TW_INLINE constexpr auto round_up(A count, B step) {
  return divide_up(count, step) * step;
}

template <class T>
TW_INLINE constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
TW_INLINE constexpr T larger(T a, T b) {
  return a < b ? b : a;
}

// Divides numbers below 2^31 by a multiplication. A GPU has no integer divider: a division there
// takes over a hundred cycles, and a small kernel would spend a tenth of its time on a few.
struct Divisor {
  uint32_t value;
  uint32_t multiplier;
  uint32_t shift;

  // `value` is from 1 to 2^31 - 1.
  static TW_INLINE constexpr Divisor of(int64_t value) {
    uint32_t shift = 31;
    while (int64_t{1} << (shift - 31) < value) {
      ++shift;
    }
    return {static_cast<uint32_t>(value),
            static_cast<uint32_t>(divide_up(int64_t{1} << shift, value)), shift};
  }

  [[nodiscard]] TW_INLINE constexpr uint32_t quotient(uint32_t number) const {
    return static_cast<uint32_t>(uint64_t{number} * multiplier >> shift);
  }
  [[nodiscard]] TW_INLINE constexpr uint32_t remainder(uint32_t number) const {
    return number - quotient(number) * value;
  }
};

}  // namespace tw
