// One lane's share of a WeightTile, and how it becomes f16s.
//
// A code that is masked out of its word already is a subnormal f16: the code times a tiny power of
// two. The stored scales make up for that unit, so a pair of weights costs one AND and one
// multiply-add.
#pragma once

#include "common/weight_tile.h"
#include "portable/static_for.h"

namespace tw::portable {

// One holder's words of a section.
template <WeightTile::Section section>
struct SectionWords {
  static constexpr int chunk = larger(smaller(section.words, 4), 1);
  using Chunk = Vector<uint32_t, chunk>;

  Chunk chunks[larger(section.words / chunk, 1)] = {};

  TW_INLINE uint32_t& operator[](int word) { return chunks[word / chunk][word % chunk]; }
  TW_INLINE uint32_t operator[](int word) const { return chunks[word / chunk][word % chunk]; }

  TW_INLINE void load(const char* tile, int holder) {
    const auto* first = reinterpret_cast<const Chunk*>(tile + section.start) + holder;
    static_for<section.words / chunk>(
        [&](int index) { chunks[index] = first[index * section.holders]; });
  }

  TW_INLINE void store(char* tile, int holder) const {
    auto* first = reinterpret_cast<Chunk*>(tile + section.start) + holder;
    static_for<section.words / chunk>(
        [&](int index) { first[index * section.holders] = chunks[index]; });
  }
};

// Where a plane of `bits` bits has a pair: at the same place in both halves of a word. Within a
// byte the odd row's field is 4 bits above the even row's, so one shift serves both.
template <int bits>
struct Plane {
  static constexpr uint32_t mask = ((1U << bits) - 1) * 0x10001;

  static TW_INLINE constexpr int word(int pair) { return pair / (16 / bits); }
  static TW_INLINE constexpr int place(int pair) {
    const int first_bit = pair * bits % 16;
    return bits >= 8 ? first_bit
                     : first_bit / 8 * 8 + pair % 2 * 4 + first_bit % 8 / (2 * bits) * bits;
  }

  // The pair's fields, moved to bit `target` of each half.
  template <class Words>
  static TW_INLINE uint32_t field(const Words& words, int pair, int target) {
    const int shift = place(pair) - target;
    const uint32_t whole = words[word(pair)];
    return (shift >= 0 ? whole >> shift : whole << -shift) & mask << target;
  }
};

template <class Block>
struct Share {
  static constexpr BlockSummary block = summary_of<Block>();
  static constexpr WeightTile tile = WeightTile::of(block);

  SectionWords<tile.low> low;
  SectionWords<tile.high> high;
  SectionWords<tile.scales> scales;
  SectionWords<tile.offsets> offsets;
  SectionWords<tile.steps> steps;
  SectionWords<tile.offset_steps> offset_steps;

  // Calls visit(words, holder) for each section.
  template <class Visit>
  TW_INLINE void for_each_section(int share, Visit visit) {
    visit(low, share);
    visit(high, share);
    visit(scales, share / 4);
    visit(offsets, share / 4);
    visit(steps, share / 4);
    visit(offset_steps, share / 4);
  }

  static TW_INLINE Share load(const char* from, int share) {
    Share loaded;
    loaded.for_each_section(share, [&](auto& words, int holder) { words.load(from, holder); });
    return loaded;
  }

  // The bit of an f16 that the codes of the even or odd row are moved to.
  static TW_INLINE constexpr int target(int parity) {
    return block.bits < 8 && !HasTable<Block> ? 4 * parity : 0;
  }

  // What a code of 1 then reads as.
  static TW_INLINE constexpr float unit(int parity) { return 0x1p-24F * (1 << target(parity)); }

  template <int pair>
  TW_INLINE uint32_t decode() const {
    if constexpr (block.is_plain()) {
      return low[pair];
    } else {
      constexpr int group = 8 * (pair / 2) / block.group;
      const uint32_t scale = coefficient<group>(scales, steps);
      return multiply_add_f16_pair(codes<pair>(), repeat_half<pair % 2>(scale),
                                   repeat_half<pair % 2>(offset<group>(scale)));
    }
  }

  // The A operand for 16 of K.
  template <int step>
  TW_INLINE Vector<uint32_t, 4> fragment() const {
    return {decode<4 * step>(), decode<4 * step + 1>(), decode<4 * step + 2>(),
            decode<4 * step + 3>()};
  }

 private:
  static constexpr uint32_t minus_zeros = 0x80008000;

  template <int group, class Words, class Steps>
  static TW_INLINE uint32_t coefficient(const Words& words, const Steps& row_steps) {
    if constexpr (block.has_multiples) {
      // A byte in the f16 of 1024 adds itself to it.
      constexpr uint32_t ones = 0x3c003c00;
      constexpr uint32_t minus_1152s = 0xe480e480;
      const uint32_t raised =
          permute_bytes(words[group / 2], 0x64, group % 2 == 0 ? 0x4240 : 0x4341);
      return multiply_add_f16_pair(multiply_add_f16_pair(raised, ones, minus_1152s), row_steps[0],
                                   minus_zeros);
    } else {
      return words[group];
    }
  }

  // The weight that has the code 0.
  template <int group>
  TW_INLINE uint32_t offset(uint32_t scale) const {
    if constexpr (block.has_offsets) {
      return coefficient<group>(offsets, offset_steps);
    } else {
      constexpr uint32_t zero_code = HasTable<Block> ? 128 : -Block::lowest_level;
      constexpr uint32_t codes = zero_code << target(0) | zero_code << target(1) << 16;
      return multiply_add_f16_pair(scale, codes | minus_zeros, minus_zeros);
    }
  }

  template <int pair>
  TW_INLINE uint32_t codes() const {
    if constexpr (HasTable<Block>) {
      const uint32_t word = low[pair / 4];
      return permute_bytes(look_up(word), look_up(word >> 16), 0x0400 + pair % 4 * 0x0101) &
             Plane<8>::mask;
    } else if constexpr (tile.high_bits == 0) {
      return Plane<tile.low_bits>::field(low, pair, target(pair % 2));
    } else {
      return Plane<tile.low_bits>::field(low, pair, target(pair % 2)) |
             Plane<tile.high_bits>::field(high, pair, target(pair % 2) + tile.low_bits);
    }
  }

  // The levels of the four lowest codes in a word, as bytes that are 128 too high.
  static TW_INLINE uint32_t look_up(uint32_t word) {
    const uint32_t places = word & 0x7777;
    return permute_bytes(permute_bytes(table_word<0>, table_word<4>, places),
                         permute_bytes(table_word<8>, table_word<12>, places),
                         0x3210 | (word >> 1 & 0x4444));
  }

  template <int first>
  static constexpr uint32_t table_word = [] {
    uint32_t word = 0;
    for (int code = 0; code < 4; ++code) {
      word |= static_cast<uint32_t>(Block::level_of(first + code) + 128) << 8 * code;
    }
    return word;
  }();
};

}  // namespace tw::portable
