// A few values that read like one: floats in a GPU's thread, or whole vectors on a CPU.
#pragma once

#include "common/activations.h"
#include "common/rows/problem.h"

// Marks a lambda that works on a Run. The CPU's ports make it name their instruction set.
#ifndef TW_STEP
#define TW_STEP
#endif

namespace tw {

template <class Part, int count>
struct Run {
  Part parts[count];

  Run() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): formulas mix runs and constants.
  TW_INLINE Run(float value) {
#pragma unroll
    for (int index = 0; index < count; ++index) {
      parts[index] = value;
    }
  }
};

template <class T>
constexpr int parts_in = 0;
template <class Part, int count>
inline constexpr int parts_in<Run<Part, count>> = count;

// A constant stands for a run of itself.
template <class T>
TW_INLINE auto part_of(const T& value, int index) {
  if constexpr (parts_in<T> == 0) {
    return static_cast<float>(value);
  } else {
    return value.parts[index];
  }
}

template <class... Operands>
concept AnyRun = (parts_in<Operands> | ...) != 0;

template <class Function, class... Operands>
TW_INLINE auto part_by_part(Function function, const Operands&... operands) {
  constexpr int count = (parts_in<Operands> | ...);
  Run<decltype(function(part_of(operands, 0)...)), count> result;
#pragma unroll
  for (int index = 0; index < count; ++index) {
    result.parts[index] = function(part_of(operands, index)...);
  }
  return result;
}

template <class A, AnyRun<A> B>
TW_INLINE auto operator+(const A& a, const B& b) {
  return part_by_part([](auto x, auto y) TW_STEP { return x + y; }, a, b);
}

template <class A, AnyRun<A> B>
TW_INLINE auto operator-(const A& a, const B& b) {
  return part_by_part([](auto x, auto y) TW_STEP { return x - y; }, a, b);
}

template <class A, AnyRun<A> B>
TW_INLINE auto operator*(const A& a, const B& b) {
  return part_by_part([](auto x, auto y) TW_STEP { return x * y; }, a, b);
}

template <class A, AnyRun<A> B>
TW_INLINE auto operator<(const A& a, const B& b) {
  return part_by_part([](auto x, auto y) TW_STEP { return x < y; }, a, b);
}

template <AnyRun A>
TW_INLINE A operator-(const A& a) {
  return part_by_part([](auto x) TW_STEP { return -x; }, a);
}

template <AnyRun Mask, class A>
TW_INLINE A choose(const Mask& mask, const A& yes, const A& no) {
  return part_by_part([](auto x, auto y, auto z) TW_STEP { return choose(x, y, z); }, mask, yes,
                      no);
}

template <AnyRun A>
TW_INLINE A multiply_add(const A& a, float b, const A& c) {
  return part_by_part([](auto x, auto y, auto z) TW_STEP { return multiply_add(x, y, z); }, a, b,
                      c);
}

template <AnyRun A>
TW_INLINE A exp2_fast(const A& a) {
  return part_by_part([](auto x) TW_STEP { return exp2_fast(x); }, a);
}

template <AnyRun A>
TW_INLINE A reciprocal_fast(const A& a) {
  return part_by_part([](auto x) TW_STEP { return reciprocal_fast(x); }, a);
}

// The square root, by two instructions that every GPU has. A CPU's vectors have their own.
template <class A>
TW_INLINE A root_fast(const A& a) {
  return reciprocal_fast(reciprocal_root_fast(a));
}

template <AnyRun A>
TW_INLINE A root_fast(const A& a) {
  return part_by_part([](auto x) TW_STEP { return root_fast(x); }, a);
}

// A step returns these to have several sums found in one pass.
template <class Real, class... More>
TW_INLINE auto several(const Real& first, const More&... more) {
  Run<Real, 1 + sizeof...(More)> all;
  int index = 0;
  all.parts[index] = first;
  ((all.parts[++index] = more), ...);
  return all;
}

}  // namespace tw
