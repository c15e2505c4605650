// Turns a file's blocks into WeightTiles. A block of threads takes one row of tiles: it finds the
// 16 row scales, and then each thread builds shares.
#pragma once

#include "common/linear_arguments.h"
#include "portable/lanes.h"
#include "portable/linear/share.h"

namespace tw::portable {

template <class Block>
class PackWeights {
 public:
  using Arguments = PackWeightsArguments;
  static constexpr int threads = Arguments::threads;

  static TW_INLINE void run(const Arguments& arguments) {
    const TiledWeights& weights = arguments.weights;
    const int first_row = static_cast<int>(block_index()) * WeightTile::rows;
    wait_for_earlier_kernels();

    constexpr int lanes = threads / WeightTile::rows;
    const Row measured(arguments, first_row + thread_index() / lanes);
    const float scale = scale_for(across_lanes<lanes>(measured.peak(lanes), maximum));
    auto* scales = reinterpret_cast<float*>(shared_memory());
    if (thread_index() % lanes == 0) {
      scales[thread_index() / lanes] = scale;
      weights.row_scales[first_row + thread_index() / lanes] = scale;
    }
    sync_block();

    const int share = thread_index() % WeightTile::shares;
    for (int column = thread_index() / WeightTile::shares; column < weights.tile_columns();
         column += threads / WeightTile::shares) {
      Share<Block> built;
      static_for<2>([&](int parity) {
        const int row = share / 4 * 2 + parity;
        Row(arguments, first_row + row)
            .add_to(built, column * WeightTile::depth, share % 4, parity, 1 / scales[row]);
      });
      char* to =
          weights.data + (int64_t{block_index()} * weights.tile_columns() + column) * tile.bytes();
      built.for_each_section(share,
                             [&](const auto& words, int holder) { words.store(to, holder); });
    }
  }

 private:
  static constexpr BlockSummary block = Share<Block>::block;
  static constexpr WeightTile tile = Share<Block>::tile;

  // Peaks are kept this much too small, since MXFP4's scales over their unit would overflow.
  static constexpr float shrink = block.is_plain() ? 1 : 0x1p-24F;

  // The power of two that brings a row's largest stored number to between 2^14 and 2^15.
  static TW_INLINE float scale_for(float peak) {
    const int exponent = static_cast<int>(bit_cast<uint32_t>(peak) >> 23) + (shrink < 1 ? 24 : 0);
    return bit_cast<float>(smaller(larger(exponent - 14, 1), 253) << 23);
  }

  class Row {
   public:
    TW_INLINE Row(const Arguments& arguments, int row)
        : blocks_(static_cast<const Block*>(arguments.blocks) +
                  int64_t{row} * (arguments.weights.k / block.size)),
          k_(row < arguments.weights.n ? arguments.weights.k : 0),
          unit_(Share<Block>::unit(row % 2)) {}

    // Of this thread's part of the finite numbers that are to be stored as f16.
    TW_INLINE float peak(int lanes) const {
      float peak = 0;
      const auto note = [&](float value, float factor) {
        const float size = magnitude(value);
        peak = size < infinity() ? maximum(peak, size * factor) : peak;
      };
      for (int k = thread_index() % lanes * block.group; k < k_; k += lanes * block.group) {
        const Block& stored = blocks_[k / block.size];
        if constexpr (block.is_plain()) {
          note(widen<float>(stored), 1);
        } else {
          note(stored.scale(k % block.size / block.group), shrink / unit_);
          note(stored.offset(k % block.size / block.group), shrink);
          if constexpr (block.has_multiples) {
            note(widen<float>(stored.step), shrink / unit_);
          }
          if constexpr (block.has_multiples && block.has_offsets) {
            note(widen<float>(stored.offset_step), shrink);
          }
        }
      }
      return peak;
    }

    TW_INLINE void add_to(Share<Block>& share, int first_k, int quarter, int parity,
                          float factor) const {
      static_for<WeightTile::pairs / 2>([&](int index) {
        const int k = first_k + 8 * index + 2 * quarter;
        add_codes(share, 2 * index + parity, code(k, factor) | code(k + 1, factor) << 16);
      });
      if constexpr (!block.is_plain()) {
        static_for<tile.groups>([&](int group) {
          if (const int k = first_k + group * block.group; k < k_) {
            add_coefficients(share, group, 16 * parity, k, factor);
          }
        });
      }
    }

   private:
    TW_INLINE uint32_t code(int k, float factor) const {
      if (k >= k_) {
        return 0;
      }
      const Block& stored = blocks_[k / block.size];
      if constexpr (block.is_plain()) {
        return f32_to_f16(widen<float>(stored) * factor);
      } else if constexpr (HasTable<Block>) {
        return stored.codes[k % block.size];
      } else {
        return stored.level(k % block.size) - Block::lowest_level;
      }
    }

    static TW_INLINE void add_codes(Share<Block>& share, int pair, uint32_t codes) {
      using Low = Plane<tile.low_bits>;
      share.low[Low::word(pair)] |= (codes & Low::mask) << Low::place(pair);
      if constexpr (tile.high_bits > 0) {
        using High = Plane<tile.high_bits>;
        share.high[High::word(pair)] |= (codes >> tile.low_bits & High::mask) << High::place(pair);
      }
    }

    // `half` is the bit at which this row's half of each word starts.
    TW_INLINE void add_coefficients(Share<Block>& share, int group, int half, int k,
                                    float factor) const {
      const Block& stored = blocks_[k / block.size];
      const int stored_group = k % block.size / block.group;
      const auto as_f16 = [&](float value) { return uint32_t{f32_to_f16(value)} << half; };
      const auto as_byte = [&](int value) { return (value + 128U) << (half + group % 2 * 8); };
      if constexpr (block.has_multiples) {
        share.scales[group / 2] |= as_byte(stored.multiple(stored_group));
        share.steps[0] |= as_f16(widen<float>(stored.step) * factor / unit_);
        if constexpr (block.has_offsets) {
          share.offsets[group / 2] |= as_byte(stored.offset_multiple(stored_group));
          share.offset_steps[0] |= as_f16(-widen<float>(stored.offset_step) * factor);
        }
      } else {
        share.scales[group] |= as_f16(stored.scale(stored_group) * factor / unit_);
        if constexpr (block.has_offsets) {
          share.offsets[group] |= as_f16(stored.offset(stored_group) * factor);
        }
      }
    }

    const Block* blocks_;
    int k_;
    float unit_;
  };
};

}  // namespace tw::portable
