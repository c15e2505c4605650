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

}  // namespace tw
