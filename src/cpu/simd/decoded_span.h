// Decodes a span of a PackedBlock into registers: all that the micro-kernel knows of a type.
#pragma once

#include "cpu/simd/byte_steps.h"
#include "cpu/simd/elements.h"

#include "cpu/linear/layout.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

template <class T>
HWY_INLINE auto load_columns(const Columns<T>& columns, size_t column) {
  return widen_bits<T, lanes>(load_bits<lanes>(&columns[column], 1, lanes));
}

template <HasTable Block>
HWY_INLINE Vec<Word> look_up_levels(Vec<Word> codes) {
  alignas(16) static constexpr std::array<uint8_t, 16> table = [] {
    std::array<uint8_t, 16> levels = {};
    for (int code = 0; code < 16; ++code) {
      levels[code] = Block::level_of(code) + PackedBlock<Block>::zero;
    }
    return levels;
  }();
  const Tag<uint8_t, word_bytes * lanes> bytes;
  return hn::BitCast(Tag<Word>(), hn::TableLookupBytes(hn::LoadDup128(bytes, table.data()),
                                                       hn::BitCast(bytes, codes)));
}

// For one vector of columns.
template <class Block>
struct DecodedSpan {
  using Packed = PackedBlock<Block>;
  static constexpr int groups = span_size / Block::group;

  std::array<Ints, span_words> levels;  // plus Packed::zero
  std::array<Vec<float>, groups> scales;
  std::array<Vec<float>, groups> offsets;

  HWY_INLINE void decode(const Packed& block, int span, size_t column) {
    TW_UNROLL
    for (int word = 0; word < span_words; ++word) {
      Vec<Word> codes = field<Packed::low>(block, span, column, word);
      if constexpr (Packed::high.width > 0) {
        codes = hn::Or(codes, field<Packed::high>(block, span, column, word));
      }
      if constexpr (HasTable<Block>) {
        codes = look_up_levels<Block>(codes);
      }
      levels[word] = hn::BitCast(Tag<int32_t>(), codes);
    }
    TW_UNROLL
    for (int group = 0; group < groups; ++group) {
      scales[group] = factors(block, of_scales, span * groups + group, column);
      if constexpr (Block::has_offsets) {
        offsets[group] = factors(block, of_offsets, span * groups + group, column);
      }
    }
  }

 private:
  // Moved to its position in the code.
  template <FieldPlace place>
  static HWY_INLINE Vec<Word> field(const Packed& block, int span, size_t column, int word) {
    const Tag<Word> tag;
    const auto packed = hn::LoadU(tag, &block.word(span, column, place.word(word)));
    const int shift = place.shift(word) - place.position;
    const auto moved =
        shift >= 0 ? hn::ShiftRightSame(packed, shift) : hn::ShiftLeftSame(packed, -shift);
    return hn::And(moved, hn::Set(tag, place.mask() << place.position));
  }

  static HWY_INLINE Vec<float> factors(const Packed& block, int kind, int group, size_t column) {
    const Vec<float> steps = load_columns(block.steps[kind], column);
    if constexpr (HasMultiples<Block>) {
      const Ints multiples = load_columns(block.multiples[kind][group], column);
      return hn::Mul(steps, hn::ConvertTo(Tag<float>(), multiples));
    }
    return steps;
  }
};

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
