// A number worked in f64, with a bound on how far the same steps in f32 may stray from it.
#pragma once

#include <cmath>
#include <cstdint>

namespace tw::reference {

struct Bounded {
  static constexpr double rounding = 0x1p-24;
  static constexpr double underflow = 0x1p-126;

  double value = 0;
  double error = 0;

  // The result of a step that adds this many roundings to the error that it inherits.
  static Bounded step(double value, double inherited, double roundings = 1) {
    return {value, inherited + roundings * rounding * (std::abs(value) + inherited) + underflow};
  }
};

inline Bounded operator+(Bounded a, Bounded b) {
  return Bounded::step(a.value + b.value, a.error + b.error);
}

inline Bounded operator-(Bounded a, Bounded b) {
  return a + Bounded{-b.value, b.error};
}

inline Bounded operator*(Bounded a, Bounded b) {
  return Bounded::step(a.value * b.value, std::abs(a.value) * b.error +
                                              std::abs(b.value) * a.error + a.error * b.error);
}

// The square root of a positive number, its reciprocal, and so on.
inline Bounded power(Bounded a, double exponent) {
  const double value = std::pow(a.value, exponent);
  return Bounded::step(value, 1.01 * std::abs(exponent * value / a.value) * a.error, 2);
}

inline Bounded exponential(Bounded a) {
  const double value = std::exp(a.value);
  // Kernels scale the argument to base 2 first.
  const double shift = a.error + 2 * Bounded::rounding * std::abs(a.value);
  return Bounded::step(value, value == 0 ? 0 : value * std::expm1(shift), 4);
}

// A constant that a kernel holds as an f32.
inline Bounded rounded(double value) {
  return Bounded::step(value, 0);
}

// The sum of term(0) to term(count - 1), in any order. Its roundings add up like a random walk.
template <class Term>
Bounded sum_over(int64_t count, const Term& term) {
  Bounded total;
  double magnitude = 0;
  for (int64_t index = 0; index < count; ++index) {
    const Bounded next = term(index);
    total = {total.value + next.value, total.error + next.error};
    magnitude += std::abs(next.value);
  }
  const double roundings = 4 + std::sqrt(static_cast<double>(count)) / 4;
  return {total.value, total.error + roundings * Bounded::rounding * magnitude};
}

}  // namespace tw::reference
