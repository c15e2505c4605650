// Dot products of a word of unsigned weights and a word of signed activations, lane by lane.
//
// A step's sums go from begin(start) through up to eight multiply_adds to end(sums, start), which
// gives start plus the products. A group's words are split among `chains` such sums, to hide the
// latency of a slow multiply_add. A port picks a step for each width of the weights.
#pragma once

#include "cpu/simd/target.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

using Ints = Vec<int32_t>;
using Shorts = Vec<int16_t, 2 * lanes>;
using Bytes = Vec<int8_t, 4 * lanes>;

HWY_INLINE Shorts as_shorts(Ints words) {
  return hn::BitCast(hn::DFromV<Shorts>(), words);
}

// A step that adds up in i32 all along needs only its own multiply_add.
struct WordSums {
  static constexpr int chains = 1;
  static HWY_INLINE Ints spread(int32_t word) { return hn::Set(Tag<int32_t>(), word); }
  static HWY_INLINE Ints begin(Ints start) { return start; }
  static HWY_INLINE Ints end(Ints sums, Ints /*start*/) { return sums; }
};

// The steps below are for a machine with no dot product of bytes. Its Pairs has these:
//
//   multiply_bytes(weights, x)   the sums of pairs of products, in 16 bits; may saturate
//   add_shorts(shorts)           the sums of pairs of those, in 32
//   times_signs(x, signs)        x, negated where the sign is negative; anything where it is 0

// Up to 4 bits: a whole group's sum fits in 16.
template <class Pairs>
struct NibbleStep : WordSums {
  static HWY_INLINE Ints begin(Ints /*start*/) { return hn::Zero(Tag<int32_t>()); }
  static HWY_INLINE Ints multiply_add(Ints x, Ints weights, Ints sums) {
    return hn::BitCast(Tag<int32_t>(), hn::Add(as_shorts(sums), Pairs::multiply_bytes(weights, x)));
  }
  static HWY_INLINE Ints end(Ints sums, Ints start) {
    return hn::Add(start, Pairs::add_shorts(as_shorts(sums)));
  }
};

// Up to 7 bits: a pair's does.
template <class Pairs>
struct NarrowStep : WordSums {
  static HWY_INLINE Ints multiply_add(Ints x, Ints weights, Ints sums) {
    return hn::Add(sums, Pairs::add_shorts(Pairs::multiply_bytes(weights, x)));
  }
};

// 8 bits: the weights lose their 128, which is all that `start` makes up for, and hand their signs
// to x. What is left of them is at most 128, so a pair's sum fits after all.
template <class Pairs>
struct WideStep : NarrowStep<Pairs> {
  static HWY_INLINE Ints begin(Ints /*start*/) { return hn::Zero(Tag<int32_t>()); }
  static HWY_INLINE Ints multiply_add(Ints x, Ints weights, Ints sums) {
    const hn::DFromV<Bytes> tag;
    const Bytes levels = hn::Xor(hn::BitCast(tag, weights), hn::Set(tag, -128));
    const Bytes signed_x = Pairs::times_signs(hn::BitCast(tag, x), levels);
    return NarrowStep<Pairs>::multiply_add(hn::BitCast(Tag<int32_t>(), signed_x),
                                           hn::BitCast(Tag<int32_t>(), hn::Abs(levels)), sums);
  }
};

template <class Pairs, int bits>
using StepFromPairs =
    Choose<(bits <= 4), NibbleStep<Pairs>, Choose<(bits < 8), NarrowStep<Pairs>, WideStep<Pairs>>>;

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
