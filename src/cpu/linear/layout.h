// How quantised weights and activations lie in memory. It is the same for every instruction set.
//
// Weights are cut into strips of 64 columns of the output, each contiguous over all of K. In a
// strip the column is always the last index, so a lane of a vector stays with one column: no sum
// ever crosses lanes. Along K the unit is a span of 32 weights, whose codes are unsigned bytes,
// four to a word, as the dot-product instructions take them.
#pragma once

#include <array>
#include <bit>
#include <string_view>
#include <variant>

#include "common/blocks.h"
#include "cpu/kernels.h"

namespace tw::cpu {

inline constexpr int strip_columns = 64;
inline constexpr int span_size = 32;
inline constexpr int span_words = span_size / word_bytes;

template <class T>
using Columns = std::array<T, strip_columns>;

// Calls function.operator()<Block>(name) for each quantised type.
template <class Function>
constexpr void for_each_block(Function function) {
  function.template operator()<BlockQ40>("q4_0");
  function.template operator()<BlockQ41>("q4_1");
  function.template operator()<BlockQ50>("q5_0");
  function.template operator()<BlockQ51>("q5_1");
  function.template operator()<BlockQ80>("q8_0");
  function.template operator()<BlockQ2K>("q2_k");
  function.template operator()<BlockQ3K>("q3_k");
  function.template operator()<BlockQ4K>("q4_k");
  function.template operator()<BlockQ5K>("q5_k");
  function.template operator()<BlockQ6K>("q6_k");
  function.template operator()<BlockIQ4NL>("iq4_nl");
  function.template operator()<BlockIQ4XS>("iq4_xs");
  function.template operator()<BlockMXFP4>("mxfp4");
}

inline constexpr int block_type_count = [] {
  int count = 0;
  for_each_block([&]<class Block>(std::string_view /*name*/) { ++count; });
  return count;
}();

inline constexpr Word each_byte = 0x01010101;

// A span of `bits`-bit codes fills as many words. Each code is cut into a low field of 2, 4 or 8
// bits and a high field of the rest. The eight words of fields of one width are dealt out in turn
// to `width` packed words, so a shift and a mask bring four of them back at once.
struct FieldPlace {
  int first_word;  // of the span's packed words
  int width;
  int position;  // of the field's lowest bit in the code

  [[nodiscard]] constexpr int word(int index) const { return first_word + index % width; }
  [[nodiscard]] constexpr int shift(int index) const { return index / width * width; }
  [[nodiscard]] constexpr Word mask() const { return ((1U << width) - 1) * each_byte; }
};

inline constexpr int of_scales = 0;
inline constexpr int of_offsets = 1;

// One Block of each column of a strip.
template <class Block>
struct PackedBlock {
  static constexpr int spans = Block::size / span_size;
  static constexpr int groups = Block::size / Block::group;
  static constexpr int low_bits = std::bit_floor(unsigned{Block::bits});
  static constexpr FieldPlace low = {0, low_bits, 0};
  static constexpr FieldPlace high = {low_bits, Block::bits - low_bits, low_bits};

  // What is added to a level to make it unsigned, and how many bits it then has.
  static constexpr int zero = HasTable<Block> ? 128 : -Block::lowest_level;
  static constexpr int level_bits = HasTable<Block> ? 8 : Block::bits;

  // MXFP4's powers of two are beyond f16.
  using Step = Choose<same_type<Block, BlockMXFP4>, BF16, F16>;

  // Both are indexed by of_scales or of_offsets. An offset's multiple carries its sign.
  static constexpr int kinds = Block::has_offsets ? 2 : 1;
  using Multiples = std::array<std::array<Columns<int8_t>, groups>, kinds>;
  std::array<Columns<Step>, kinds> steps;
  TW_NO_UNIQUE_ADDRESS Choose<HasMultiples<Block>, Multiples, std::monostate> multiples;

  // A cache line holds one word of 16 columns, and a span's lines lie in the order of their use.
  static constexpr int line_columns = cache_line / word_bytes;
  Word codes[spans][strip_columns / line_columns][Block::bits][line_columns];

  [[nodiscard]] const Word& word(int span, size_t column, int index) const {
    return codes[span][column / line_columns][index][column % line_columns];
  }
  [[nodiscard]] Word& word(int span, size_t column, int index) {
    return codes[span][column / line_columns][index][column % line_columns];
  }
};

// A span of a row of x, rounded to 8 bits as ggml does it.
struct RoundedSpan {
  std::array<int32_t, span_words> levels;
  float scale;
  // For each group of the weights. If they have offsets, the f32 sum of the rounded values, which
  // the offset multiplies. If not, the i32 that takes PackedBlock::zero out of the dot product.
  std::array<Word, 2> corrections;
};

}  // namespace tw::cpu
