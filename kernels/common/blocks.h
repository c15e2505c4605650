// The blocks in which GGUF files store quantised weights. Each struct is the block's bytes.
//
// A block holds `size` weights in groups of `group`, and weight i is
//
//   scale(i / group) * level(i) + offset(i / group)
//
// with an integer level, so that a dot product can add up levels and scale once for each group.
// A level is stored as a code of `bits` bits: level - lowest_level, or else a place in a table.
#pragma once

#include "common/formats.h"

namespace tw {

// `count` unsigned fields of `bits` bits. The first `run` fields lie in the low bits of as many
// bytes, the next `run` above them, and so on until those bytes are full.
template <int count, int bits, int run>
struct Fields {
  static constexpr int per_byte = 8 / bits;
  static constexpr int mask = (1 << bits) - 1;
  uint8_t bytes[count / per_byte];

  TW_INLINE int operator[](int i) const { return bytes[byte_of(i)] >> shift_of(i) & mask; }
  // Stores the low bits of `value` in a field that is still zero.
  TW_INLINE void put(int i, int value) { bytes[byte_of(i)] |= (value & mask) << shift_of(i); }

  static TW_INLINE int byte_of(int i) { return i / (run * per_byte) * run + i % run; }
  static TW_INLINE int shift_of(int i) { return i / run % per_byte * bits; }
};

template <int block_size, int group_size, int code_bits, int lowest = 0>
struct BlockShape {
  static constexpr int size = block_size;
  static constexpr int group = group_size;
  static constexpr int bits = code_bits;
  static constexpr int lowest_level = lowest;
  // For the blocks that have none of their own.
  static constexpr bool has_offsets = false;
  static TW_INLINE float offset(int /*group*/) { return 0; }
};

// Its levels are level_of(codes[i]).
template <class Block>
concept HasTable = requires {
  Block::level_of(0);
};

// Its scales are step * multiple(g), and any offsets -offset_step * offset_multiple(g).
template <class Block>
concept HasMultiples = requires(Block block) {
  block.multiple(0);
};

// All that code which serves every type needs to know of one. A plain element is a block of 1.
struct BlockSummary {
  int size = 1;
  int group = 1;
  int bits = 0;
  bool has_offsets = false;
  bool has_multiples = false;

  [[nodiscard]] TW_INLINE constexpr bool is_plain() const { return size == 1; }
};

template <class Block>
TW_INLINE constexpr BlockSummary summary_of() {
  if constexpr (requires { Block::group; }) {
    return {Block::size, Block::group, Block::bits, Block::has_offsets, HasMultiples<Block>};
  } else {
    return {.bits = 8 * sizeof(Block)};
  }
}

struct BlockQ40 : BlockShape<32, 32, 4, -8> {
  F16 step;
  Fields<32, 4, 16> levels;

  TW_INLINE float scale(int /*group*/) const { return widen<float>(step); }
  TW_INLINE int level(int i) const { return levels[i] - 8; }
};

struct BlockQ41 : BlockShape<32, 32, 4> {
  static constexpr bool has_offsets = true;
  F16 step;
  F16 lowest;
  Fields<32, 4, 16> levels;

  TW_INLINE float scale(int /*group*/) const { return widen<float>(step); }
  TW_INLINE float offset(int /*group*/) const { return widen<float>(lowest); }
  TW_INLINE int level(int i) const { return levels[i]; }
};

struct BlockQ50 : BlockShape<32, 32, 5, -16> {
  F16 step;
  Fields<32, 1, 1> high;
  Fields<32, 4, 16> low;

  TW_INLINE float scale(int /*group*/) const { return widen<float>(step); }
  TW_INLINE int level(int i) const { return (high[i] << 4 | low[i]) - 16; }
};

struct BlockQ51 : BlockShape<32, 32, 5> {
  static constexpr bool has_offsets = true;
  F16 step;
  F16 lowest;
  Fields<32, 1, 1> high;
  Fields<32, 4, 16> low;

  TW_INLINE float scale(int /*group*/) const { return widen<float>(step); }
  TW_INLINE float offset(int /*group*/) const { return widen<float>(lowest); }
  TW_INLINE int level(int i) const { return high[i] << 4 | low[i]; }
};

struct BlockQ80 : BlockShape<32, 32, 8, -128> {
  F16 step;
  int8_t levels[32];

  TW_INLINE float scale(int /*group*/) const { return widen<float>(step); }
  TW_INLINE int level(int i) const { return levels[i]; }
};

// In the K blocks, each group's scale and offset are small multiples of the block's steps.

struct BlockQ2K : BlockShape<256, 16, 2> {
  static constexpr bool has_offsets = true;
  Fields<32, 4, 1> multiples;  // scales and offsets by turns
  Fields<256, 2, 32> levels;
  F16 step;
  F16 offset_step;

  TW_INLINE int multiple(int g) const { return multiples[2 * g]; }
  TW_INLINE int offset_multiple(int g) const { return multiples[2 * g + 1]; }
  TW_INLINE float scale(int g) const { return widen<float>(step) * multiple(g); }
  TW_INLINE float offset(int g) const { return -widen<float>(offset_step) * offset_multiple(g); }
  TW_INLINE int level(int i) const { return levels[i]; }
};

struct BlockQ3K : BlockShape<256, 16, 3, -4> {
  Fields<256, 1, 32> high;
  Fields<256, 2, 32> low;
  Fields<16, 4, 8> scales_low;
  Fields<16, 2, 4> scales_high;
  F16 step;

  TW_INLINE int multiple(int g) const { return (scales_high[g] << 4 | scales_low[g]) - 32; }
  TW_INLINE float scale(int g) const { return widen<float>(step) * multiple(g); }
  TW_INLINE int level(int i) const { return (high[i] << 2 | low[i]) - 4; }
};

// The 6-bit scales and offsets of eight groups. Those of the first four groups have a byte each,
// whose two spare bits are the top of the number four groups on.
struct GroupMultiples {
  static constexpr int of_scale = 0;
  static constexpr int of_offset = 1;
  uint8_t first[2][4];
  Fields<8, 4, 4> last;

  TW_INLINE int get(int kind, int g) const {
    return g < 4 ? first[kind][g] & 63 : first[kind][g - 4] >> 6 << 4 | last[4 * kind + g - 4];
  }
  TW_INLINE void put(int kind, int g, int value) {
    if (g < 4) {
      first[kind][g] |= value;
    } else {
      first[kind][g - 4] |= value >> 4 << 6;
      last.put(4 * kind + g - 4, value);
    }
  }
};

// How Q4_K and Q5_K start.
template <int code_bits>
struct OffsetGroups : BlockShape<256, 32, code_bits> {
  static constexpr bool has_offsets = true;
  F16 step;
  F16 offset_step;
  GroupMultiples multiples;

  TW_INLINE int multiple(int g) const { return multiples.get(GroupMultiples::of_scale, g); }
  TW_INLINE int offset_multiple(int g) const { return multiples.get(GroupMultiples::of_offset, g); }
  TW_INLINE float scale(int g) const { return widen<float>(step) * multiple(g); }
  TW_INLINE float offset(int g) const { return -widen<float>(offset_step) * offset_multiple(g); }
};

struct BlockQ4K : OffsetGroups<4> {
  Fields<256, 4, 32> levels;

  TW_INLINE int level(int i) const { return levels[i]; }
};

struct BlockQ5K : OffsetGroups<5> {
  Fields<256, 1, 32> high;
  Fields<256, 4, 32> low;

  TW_INLINE int level(int i) const { return high[i] << 4 | low[i]; }
};

struct BlockQ6K : BlockShape<256, 16, 6, -32> {
  Fields<256, 4, 64> low;
  Fields<256, 2, 32> high;
  int8_t scales[16];
  F16 step;

  TW_INLINE int multiple(int g) const { return scales[g]; }
  TW_INLINE float scale(int g) const { return widen<float>(step) * multiple(g); }
  TW_INLINE int level(int i) const { return (high[i] << 4 | low[i]) - 32; }
};

// The levels of the IQ4 blocks, which lie closer together near zero, where most weights are.
TW_INLINE constexpr int uneven_level(int code) {
  constexpr int8_t levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                 1,    13,   25,  38,  53,  69,  89,  113};
  return levels[code];
}

struct BlockIQ4NL : BlockShape<32, 32, 4> {
  F16 step;
  Fields<32, 4, 16> codes;

  TW_INLINE float scale(int /*group*/) const { return widen<float>(step); }
  static TW_INLINE constexpr int level_of(int code) { return uneven_level(code); }
  TW_INLINE int level(int i) const { return level_of(codes[i]); }
};

struct BlockIQ4XS : BlockShape<256, 32, 4> {
  F16 step;
  Fields<8, 2, 1> scales_high;
  Fields<8, 4, 1> scales_low;
  Fields<256, 4, 16> codes;

  TW_INLINE int multiple(int g) const { return (scales_high[g] << 4 | scales_low[g]) - 32; }
  TW_INLINE float scale(int g) const { return widen<float>(step) * multiple(g); }
  static TW_INLINE constexpr int level_of(int code) { return uneven_level(code); }
  TW_INLINE int level(int i) const { return level_of(codes[i]); }
};

// E2M1 numbers times 2^(exponent - 127). The levels are doubled, to be whole, and the scale halved.
struct BlockMXFP4 : BlockShape<32, 32, 4> {
  uint8_t exponent;
  Fields<32, 4, 16> codes;

  TW_INLINE float scale(int /*group*/) const {
    return exponent < 2 ? 0x1p-128F * (1 + exponent) : bit_cast<float>((exponent - 1U) << 23);
  }
  static TW_INLINE constexpr int level_of(int code) {
    constexpr int8_t levels[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
    return levels[code];
  }
  TW_INLINE int level(int i) const { return level_of(codes[i]); }
};

}  // namespace tw
