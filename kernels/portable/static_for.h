// A loop whose index is a constant expression, for arrays that must stay in registers.
#pragma once

#include "prelude/prelude.h"

namespace tw {

template <int constant>
struct Index {
  static constexpr int value = constant;
  // NOLINTNEXTLINE(google-explicit-constructor)
  TW_INLINE constexpr operator int() const { return constant; }
};

template <int count, class Body>
TW_INLINE void static_for(Body&& body) {
  if constexpr (count > 0) {
    static_for<count - 1>(body);
    body(Index<count - 1>{});
  }
}

// Runs `body` for the one constant that equals `index`. A loop that is not unrolled reaches a
// register array through this.
template <int count, class Body>
TW_INLINE void static_switch(int index, Body&& body) {
  static_for<count>([&](auto constant) {
    if (index == constant) {
      body(constant);
    }
  });
}

}  // namespace tw
