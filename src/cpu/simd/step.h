// A port's multiply-add instruction, over which the micro-kernels are written once.
#pragma once

#include "cpu/simd/epilogue.h"
#include "cpu/simd/pack.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

// The types of an instruction that multiplies words lane by lane, and adds all the products of a
// word to one sum. A port derives from this and adds `multiply_add(a, b, sums)`.
template <class BLane, class SumType>
struct Step {
  using LaneOfB = BLane;
  using LaneOfA = std::conditional_t<same_type<BLane, uint8_t>, int8_t, BLane>;
  using Sum = SumType;
  using Vector = Vec<Sum>;  // operands travel as this type too
  using Rounding = PortableRounding;
  static constexpr bool is_biased = !same_type<LaneOfA, LaneOfB>;

  // A word of A, in the form in which multiply_add applies it to every lane.
  static HWY_INLINE Vector spread(Sum word) { return hn::Set(Tag<Sum>(), word); }
};

struct F32Step : Step<float, float> {
  static HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sums) {
    return hn::MulAdd(a, b, sums);
  }
};

// What a row gains from B's bias is its product with a B of zeros.
template <class Step>
void find_offsets(ConstWords a, int64_t rows, int64_t words, int32_t* offsets) {
  using Signed = Format<int8_t, int8_t>;
  constexpr int64_t ways = 4;  // sums side by side, to hide the instruction's latency
  const Tag<int32_t> tag;
  const auto bias = hn::BitCast(tag, Format<int8_t, uint8_t>::biased(hn::Zero(Tag<Word>())));
  for (int64_t row = 0; row < rows; ++row) {
    std::array<Vec<int32_t>, ways> gains = {hn::Zero(tag), hn::Zero(tag), hn::Zero(tag),
                                            hn::Zero(tag)};
    int64_t word = 0;
    for (; word + ways * lanes <= words; word += ways * lanes) {
      TW_UNROLL
      for (int64_t way = 0; way < ways; ++way) {
        const auto elements = load_words<int32_t>(a.from(row, word + way * lanes).data);
        gains[way] = Step::multiply_add(elements, bias, gains[way]);
      }
    }
    auto gain = hn::Add(hn::Add(gains[0], gains[1]), hn::Add(gains[2], gains[3]));
    for (; word < words; word += lanes) {
      const auto* from = reinterpret_cast<const int8_t*>(a.from(row, word).data);
      const auto elements = Signed::load_along(from, 1, (words - word) * Signed::group);
      gain = Step::multiply_add(hn::BitCast(tag, elements), bias, gain);
    }
    offsets[row] = -hn::GetLane(hn::SumOfLanes(tag, gain));
  }
}

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
