// Dot products of a word of unsigned weights and a word of signed activations, lane by lane.
//
// A step's sums go from begin(start) through up to eight multiply_adds to end(sums, start), which
// gives start plus the products. A port picks a step for each width of the weights.
#pragma once

#include "cpu/simd/target.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

using Ints = Vec<int32_t>;
using Shorts = Vec<int16_t, 2 * lanes>;

HWY_INLINE Shorts as_shorts(Ints words) {
  return hn::BitCast(hn::DFromV<Shorts>(), words);
}

// For the steps that add up in i32 all along.
struct WordSums {
  static HWY_INLINE Ints begin(Ints start) { return start; }
  static HWY_INLINE Ints end(Ints sums, Ints /*start*/) { return sums; }
};

// The steps below are for a machine with no dot product of bytes. Its Pairs has two instructions
// that add neighbouring products: of_bytes(weights, x), which may saturate, and of_shorts(a, b).

// Up to 4 bits: a whole group's sum fits in 16.
template <class Pairs>
struct NibbleStep {
  static HWY_INLINE Ints begin(Ints /*start*/) { return hn::Zero(Tag<int32_t>()); }
  static HWY_INLINE Ints multiply_add(Ints x, Ints weights, Ints sums) {
    return hn::BitCast(Tag<int32_t>(), hn::Add(as_shorts(sums), Pairs::of_bytes(weights, x)));
  }
  static HWY_INLINE Ints end(Ints sums, Ints start) {
    return hn::Add(start, Pairs::of_shorts(as_shorts(sums), hn::Set(hn::DFromV<Shorts>(), 1)));
  }
};

// Up to 7 bits: a pair's does.
template <class Pairs>
struct NarrowStep : WordSums {
  static HWY_INLINE Ints multiply_add(Ints x, Ints weights, Ints sums) {
    const Shorts ones = hn::Set(hn::DFromV<Shorts>(), 1);
    return hn::Add(sums, Pairs::of_shorts(Pairs::of_bytes(weights, x), ones));
  }
};

// The even and the odd bytes of a vector, widened.
struct SplitBytes {
  Shorts even;
  Shorts odd;

  static HWY_INLINE SplitBytes of_signed(Ints bytes) {
    const Shorts pairs = as_shorts(bytes);
    return {hn::ShiftRight<8>(hn::ShiftLeft<8>(pairs)), hn::ShiftRight<8>(pairs)};
  }
  static HWY_INLINE SplitBytes of_unsigned(Ints bytes) {
    const hn::DFromV<Shorts> tag;
    const auto pairs = hn::BitCast(hn::RebindToUnsigned<decltype(tag)>(), bytes);
    return {hn::And(as_shorts(bytes), hn::Set(tag, 0xff)),
            hn::BitCast(tag, hn::ShiftRight<8>(pairs))};
  }
};

template <class Pairs>
struct WideStep : WordSums {
  static HWY_INLINE Ints multiply_add(Ints x, Ints weights, Ints sums) {
    const SplitBytes a = SplitBytes::of_signed(x);
    const SplitBytes b = SplitBytes::of_unsigned(weights);
    return hn::Add(sums, hn::Add(Pairs::of_shorts(a.even, b.even), Pairs::of_shorts(a.odd, b.odd)));
  }
};

template <class Pairs, int bits>
using StepFromPairs =
    Choose<(bits <= 4), NibbleStep<Pairs>, Choose<(bits < 8), NarrowStep<Pairs>, WideStep<Pairs>>>;

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
