// Reads a vector of columns from a PackedBlock: all that the micro-kernels know of a type.
#pragma once

#include "cpu/simd/byte_steps.h"
#include "cpu/simd/elements.h"

#include "cpu/linear/layout.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

template <class T>
HWY_INLINE auto load_columns(const Columns<T>& columns, int column) {
  return widen_bits<T, lanes>(load_bits<lanes>(&columns[column], 1, lanes));
}

template <class Block>
class SpanReader {
 public:
  using Packed = PackedBlock<Block>;

  HWY_INLINE SpanReader(const Packed& block, int span, int column)
      : block_(block), span_(span), column_(column) {}

  // Word `index` of the span's levels, plus Packed::zero. The index must fold to a constant.
  [[nodiscard]] HWY_INLINE Ints levels(int index) const {
    Vec<Word> codes = field(Packed::low, index);
    if constexpr (Packed::high.width > 0) {
      codes = hn::Or(codes, field(Packed::high, index));
    }
    if constexpr (HasTable<Block>) {
      const Tag<uint8_t, word_bytes * lanes> bytes;
      const auto found =
          hn::TableLookupBytes(hn::LoadDup128(bytes, table.data()), hn::BitCast(bytes, codes));
      return hn::BitCast(Tag<int32_t>(), found);
    }
    return hn::BitCast(Tag<int32_t>(), codes);
  }

  // Of the span's first or second group.
  [[nodiscard]] HWY_INLINE Vec<float> scales(int group) const { return factors(0, group); }
  [[nodiscard]] HWY_INLINE Vec<float> offsets(int group) const { return factors(1, group); }

 private:
  alignas(16) static constexpr std::array<uint8_t, 16> table = [] {
    std::array<uint8_t, 16> levels = {};
    if constexpr (HasTable<Block>) {
      for (int code = 0; code < 16; ++code) {
        levels[code] = Block::level_of(code) + Packed::zero;
      }
    }
    return levels;
  }();

  // Moved to its position in the code.
  [[nodiscard]] HWY_INLINE Vec<Word> field(FieldPlace place, int index) const {
    const Tag<Word> tag;
    const auto packed = hn::LoadU(tag, &block_.codes[span_][place.word(index)][column_]);
    const int shift = place.shift(index) - place.position;
    const auto moved =
        shift >= 0 ? hn::ShiftRightSame(packed, shift) : hn::ShiftLeftSame(packed, -shift);
    return hn::And(moved, hn::Set(tag, place.mask() << place.position));
  }

  [[nodiscard]] HWY_INLINE Vec<float> factors(int kind, int group) const {
    const Vec<float> steps = load_columns(block_.steps[kind], column_);
    if constexpr (HasMultiples<Block>) {
      const int row = kind * Packed::groups + span_ * (span_size / Block::group) + group;
      const Ints multiples = load_columns(block_.multiples.rows[row], column_);
      return hn::Mul(steps, hn::ConvertTo(Tag<float>(), multiples));
    }
    return steps;
  }

  const Packed& block_;
  int span_;
  int column_;
};

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
