// Moves one column's block between the file's layout and a PackedBlock, four codes at a time.
#pragma once

#include <cstring>

#include "cpu/linear/layout.h"

namespace tw::cpu {

static_assert(std::endian::native == std::endian::little);

inline Word read_four(const void* bytes) {
  Word word = 0;
  std::memcpy(&word, bytes, sizeof(word));
  return word;
}

// Fields i to i + 3, one to a byte.
template <int count, int bits, int run>
Word four_fields(const Fields<count, bits, run>& fields, int i) {
  const int byte = fields.byte_of(i);
  if constexpr (run % 4 == 0) {
    return read_four(&fields.bytes[byte]) >> fields.shift_of(i) & fields.mask * each_byte;
  } else {
    static_assert(bits == 1 && run == 1);
    constexpr Word spread = 1 | 1 << 7 | 1 << 14 | 1 << 21;
    return (fields.bytes[byte] >> fields.shift_of(i) & 15U) * spread & each_byte;
  }
}

// The codes of weights i to i + 3. Block::level gives the same, at a quarter of the speed.
template <class Block>
Word four_codes(const Block& block, int i) {
  if constexpr (HasTable<Block>) {
    return four_fields(block.codes, i);
  } else if constexpr (Block::bits == 8) {
    return read_four(&block.levels[i]) ^ 0x80 * each_byte;
  } else if constexpr (PackedBlock<Block>::high.width == 0) {
    return four_fields(block.levels, i);
  } else {
    return four_fields(block.high, i) << PackedBlock<Block>::low_bits | four_fields(block.low, i);
  }
}

template <class Block>
void pack_factors(const Block& block, PackedBlock<Block>& to, int column) {
  if constexpr (same_type<Block, BlockMXFP4>) {
    to.steps[of_scales][column] = narrow<BF16>(block.scale(0));
  } else {
    to.steps[of_scales][column] = block.step;
  }
  if constexpr (HasMultiples<Block>) {
#pragma GCC unroll 16
    for (int group = 0; group < to.groups; ++group) {
      to.multiples[of_scales][group][column] = block.multiple(group);
      if constexpr (Block::has_offsets) {
        to.multiples[of_offsets][group][column] = -block.offset_multiple(group);
      }
    }
  }
  if constexpr (Block::has_offsets && HasMultiples<Block>) {
    to.steps[of_offsets][column] = block.offset_step;
  } else if constexpr (Block::has_offsets) {
    to.steps[of_offsets][column] = block.lowest;
  }
}

template <class Block>
void pack_block(const Block& block, PackedBlock<Block>& to, int column) {
  using Packed = PackedBlock<Block>;
  pack_factors(block, to, column);
#pragma GCC unroll 8
  for (int span = 0; span < Packed::spans; ++span) {
    std::array<Word, Block::bits> words = {};
#pragma GCC unroll 8
    for (int index = 0; index < span_words; ++index) {
      const Word codes = four_codes(block, span * span_size + index * word_bytes);
      const auto put = [&](FieldPlace place) {
        words[place.word(index)] |= (codes >> place.position & place.mask()) << place.shift(index);
      };
      put(Packed::low);
      if constexpr (Packed::high.width > 0) {
        put(Packed::high);
      }
    }
#pragma GCC unroll 8
    for (int word = 0; word < Block::bits; ++word) {
      to.word(span, column, word) = words[word];
    }
  }
}

// A group's scale or offset.
template <class Block>
float read_factor(const PackedBlock<Block>& from, int column, int kind, int group) {
  const float step = widen<float>(from.steps[kind][column]);
  if constexpr (HasMultiples<Block>) {
    return step * from.multiples[kind][group][column];
  }
  return step;
}

template <class Block>
Word read_four_codes(const PackedBlock<Block>& from, int column, int i) {
  const int index = i % span_size / word_bytes;
  const auto get = [&](FieldPlace place) {
    const Word word = from.word(i / span_size, column, place.word(index));
    return (word >> place.shift(index) & place.mask()) << place.position;
  };
  if constexpr (PackedBlock<Block>::high.width > 0) {
    return get(from.low) | get(from.high);
  }
  return get(from.low);
}

template <class Block>
void decode_block(const PackedBlock<Block>& from, int column, float* to) {
  for (int group = 0; group < from.groups; ++group) {
    const float scale = read_factor(from, column, of_scales, group);
    const float offset = Block::has_offsets ? read_factor(from, column, of_offsets, group) : 0;
    for (int i = group * Block::group; i < (group + 1) * Block::group; i += word_bytes) {
      for (const int code : bit_cast<std::array<uint8_t, 4>>(read_four_codes(from, column, i))) {
        if constexpr (HasTable<Block>) {
          *to++ = scale * Block::level_of(code) + offset;
        } else {
          *to++ = scale * (code + Block::lowest_level) + offset;
        }
      }
    }
  }
}

}  // namespace tw::cpu
