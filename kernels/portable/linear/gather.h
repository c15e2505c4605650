// Copies rows out of stored weights: an embedding, or a panel for the matmul's loops. A thread
// takes its row's half of one share.
#pragma once

#include "common/linear_arguments.h"
#include "portable/linear/elements.h"
#include "portable/linear/share.h"

namespace tw::portable {

template <class Block>
class Gather {
 public:
  using Arguments = GatherArguments;
  static constexpr int threads = Arguments::threads;

  static TW_INLINE void run(const Arguments& arguments) {
    const int quarters = 4 * arguments.weights.tile_columns();
    const int64_t count = int64_t{arguments.m} * quarters;
    allow_next_kernel();
    wait_for_earlier_kernels();
    for (int64_t index = int64_t{block_index()} * threads + thread_index(); index < count;
         index += int64_t{block_count()} * threads) {
      copy(arguments, static_cast<int>(index / quarters), static_cast<int>(index % quarters));
    }
  }

 private:
  static TW_INLINE void copy(const Arguments& arguments, int row, int quarter) {
    const TiledWeights& weights = arguments.weights;
    const int id = arguments.ids != nullptr ? arguments.ids[row] : arguments.first_id + row;
    const bool exists = id >= 0 && id < weights.n;
    if (!exists && quarter == 0) {
      arguments.fault.raise(Fault::ids, row);
    }
    const Matrix& out = arguments.out;
    const int size = float_size(out.dtype);
    const int first_k = quarter / 4 * WeightTile::depth + quarter % 4 * 2;
    read(weights, exists ? id : 0, quarter, [&](int index, float first, float second) {
      if (const int k = first_k + 8 * index; k < weights.k) {
        store_pair(static_cast<char*>(out.data) + out.offset(0, 0, row, k) * size,
                   k + 1 < weights.k ? out.column_stride * size : 0, out.dtype, exists ? first : 0,
                   exists ? second : 0);
      }
    });
  }

  template <int index, class Held>
  static TW_INLINE uint32_t pair_of_row(const Held& share, int parity) {
    if constexpr (Held::block.is_plain()) {
      // Of a choice between two words, clang would make an index into private memory.
      return permute_bytes(share.low[2 * index], share.low[2 * index + 1],
                           0x3210 + parity * 0x4444);
    } else {
      return parity == 0 ? share.template decode<2 * index>()
                         : share.template decode<2 * index + 1>();
    }
  }

  // Calls take(index, first, second) for the row's 16 pairs in this quarter of a tile.
  template <class Take>
  static TW_INLINE void read(const TiledWeights& weights, int id, int quarter, Take take) {
    if constexpr (same_type<Block, float>) {
      const float* row = reinterpret_cast<const float*>(weights.data) + int64_t{id} * weights.k;
      const auto at = [&](int k) { return row[smaller(k, weights.k - 1)]; };
      for (int index = 0; index < WeightTile::pairs / 2; ++index) {
        const int k = quarter / 4 * WeightTile::depth + quarter % 4 * 2 + 8 * index;
        take(index, at(k), at(k + 1));
      }
    } else {
      const int64_t tile = int64_t{id / WeightTile::rows} * weights.tile_columns() + quarter / 4;
      const auto share = Share<Block>::load(weights.data + tile * Share<Block>::tile.bytes(),
                                            id % WeightTile::rows / 2 * 4 + quarter % 4);
      const float scale = weights.row_scales != nullptr ? weights.row_scales[id] : 1;
      static_for<WeightTile::pairs / 2>([&](auto index) {
        const auto pair = bit_cast<Vector<F16, 2>>(pair_of_row<index>(share, id % 2));
        take(index, widen<float>(pair[0]) * scale, widen<float>(pair[1]) * scale);
      });
    }
  }
};

}  // namespace tw::portable
