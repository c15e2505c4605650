// The three ways from a warp's wgmma sums to the output.
//
// `sums` is an array of WgmmaSums, one for each slab of 64 rows that the warpgroup multiplies, and
// `corner` is where this warp's 16 rows of the first slab begin.
#pragma once

#include "hopper/tma.h"
#include "hopper/wgmma.h"
#include "portable/epilogue.h"
#include "portable/shared_tile.h"
#include "portable/static_for.h"

namespace tw::hopper {

// The common case: aligned rows, and at most alpha and a bias along N. The warp converts 128 bytes
// of each row into one of its slots in shared memory and leaves the rest to TMA, so the stores
// drain while the next tile is multiplied. No warp waits for another.
template <class Out, int columns, int slots>
class TmaStore {
 public:
  TW_INLINE TmaStore(const TensorMap& map, const Output& output, char* memory)
      : map_(map), output_(output), memory_(memory) {}

  // Fetches the bias, a column to a lane. Called while the last wgmmas run, it costs no time.
  TW_INLINE void prepare(const Position& corner) {
    const Matrix& bias = output_.epilogue.bias;
#pragma unroll
    for (float& value : bias_) {
      value = 0;
    }
    if (bias.data != nullptr) {
      const Position first = {corner.outer, corner.inner, 0, corner.column + lane_index()};
      const int count = divide_up(output_.n - first.column, lane_count);
      OutputRun<columns / lane_count, 0, lane_count>{first, count}.add(bias_, 1.0F, bias);
    }
  }

  template <class Sums, int slabs>
  TW_INLINE void store(const Sums (&sums)[slabs], const Position& corner) {
    static_for<slabs * boxes>([&](auto index) {
      constexpr int slab = index / boxes;
      constexpr int box = index % boxes;
      char* slot = memory_ + next_slot_ * warp_rows * row_bytes;
      next_slot_ = (next_slot_ + 1) % slots;
      wait_for_stores<slots - 1>();
      sync_warp();
      fill<box>(slot, sums[slab]);
      publish_shared_writes();
      sync_warp();
      if (lane_index() == 0) {
        const Position at = corner.moved(slab * warpgroup_rows, box * box_columns);
        store_box(map_, {at.column, at.row, at.inner, at.outer}, shared_address(slot));
      }
    });
  }

 private:
  static constexpr int box_columns = row_bytes / sizeof(Out);
  static constexpr int boxes = columns / box_columns;
  static constexpr int groups = box_columns / 8;
  static_assert(columns % box_columns == 0);
  using Value = Choose<same_type<Out, int32_t>, int32_t, float>;

  template <int box, class Sums>
  TW_INLINE void fill(char* slot, const Sums& sums) const {
    Vector<Value, 2> values[groups][2];
#pragma unroll
    for (int index = 0; index < 2 * groups; ++index) {
      const auto pair = sums.pair(box * groups + index / 2, index % 2);
      values[index / 2][index % 2] = {static_cast<Value>(pair[0]), static_cast<Value>(pair[1])};
    }
    if constexpr (same_type<Value, float>) {
      if (!plain_) {
        scale_and_shift<box, Sums>(values);
      }
    }
#pragma unroll
    for (int index = 0; index < 2 * groups; ++index) {
      const int byte = Sums::column(index / 2) * sizeof(Out);
      char* place = slot + swizzled<row_bytes>(Sums::row(index % 2), byte);
      const auto pair = narrow_pair(values[index / 2][index % 2]);
      *reinterpret_cast<decltype(narrow_pair({}))*>(place) = pair;
    }
  }

  template <int box, class Sums>
  TW_INLINE void scale_and_shift(Vector<float, 2> (&values)[groups][2]) const {
#pragma unroll
    for (int index = 0; index < 2 * groups; ++index) {
      const int group = box * groups + index / 2;
      const float bias = read_lane(bias_[group / 4], Sums::column(group % 4) + index % 2);
      for (Vector<float, 2>& pair : values[index / 2]) {
        pair[index % 2] = alpha_ * pair[index % 2] + bias;
      }
    }
  }

  static TW_INLINE auto narrow_pair(const Vector<Value, 2>& pair) {
    if constexpr (same_type<Out, F16>) {
      return f32_to_f16_pair(pair[0], pair[1]);
    } else if constexpr (same_type<Out, BF16>) {
      return f32_to_bf16_pair(pair[0], pair[1]);
    } else {
      return pair;
    }
  }

  const TensorMap& map_;
  const Output& output_;
  char* memory_;
  const bool plain_ = output_.epilogue.is_plain();
  const float alpha_ = static_cast<float>(output_.epilogue.alpha);
  uint32_t next_slot_ = 0;
  float bias_[columns / lane_count];
};

// Writes `count` columns of `sums`, from `first` on, to the start of a patch.
template <int first, int count, class Sums, class Destination>
TW_INLINE void stage(const Sums& sums, const Destination& patch) {
#pragma unroll
  for (int index = 0; index < count / 4; ++index) {
    auto& place = patch.at(Sums::row(index % 2), Sums::column(index / 2));
    reinterpret_cast<Vector<typename Sums::Sum, 2>&>(place) =
        sums.pair(first / 8 + index / 2, index % 2);
  }
}

// Every other case: through the general epilogue, a patch at a time.
template <class Out, GemmStore store, class T, int columns, int slabs>
TW_INLINE void store_by_patches(const WgmmaSums<T, columns> (&sums)[slabs], const Output& output,
                                const Position& corner, char* memory) {
  constexpr int width = smaller(columns, patch_columns);
  constexpr int across = columns / width;
  const Patch<SumOf<T>, warp_rows, width> patch = {reinterpret_cast<SumOf<T>*>(memory)};
#pragma unroll 1
  for (int index = 0; index < slabs * across; ++index) {
    static_switch<slabs * across>(index, [&](auto chosen) {
      stage<chosen % across * width, width>(sums[chosen / across], patch);
    });
    patch.template finish<Out, store>(
        output, corner.moved(index / across * warpgroup_rows, index % across * width));
  }
}

// K was split along the cluster's z axis. Each block lays its whole tile of sums out in `memory`,
// then finishes a share of the patches from all the blocks' tiles, added in a fixed order.
// `tile` is the tile's corner, and `first_row` this warp's first row in it.
template <class Out, GemmStore store, int warps, class T, int columns, int slabs>
TW_INLINE void add_up_cluster(const WgmmaSums<T, columns> (&sums)[slabs], const Output& output,
                              const Position& tile, int first_row, char* memory) {
  using Sum = SumOf<T>;
  using Tile = Patch<Sum, warp_rows, columns>;
  sync_threads(1, warps * lane_count);  // other warps may still be reading the ring from there
#pragma unroll
  for (int slab = 0; slab < slabs; ++slab) {
    const int row = first_row + slab * warpgroup_rows;
    stage<0, columns>(sums[slab], Tile{reinterpret_cast<Sum*>(memory) + row * Tile::pitch});
  }
  sync_cluster();

  constexpr int width = smaller(columns, patch_columns);
  constexpr int across = columns / width;
#pragma unroll 1
  for (int index = warp_index() * cluster_size_z() + place_z(); index < warps * slabs * across;
       index += warps * cluster_size_z()) {
    const int row = index / across * warp_rows;
    const int column = index % across * width;
    const auto read = [&]<int length>(Sum(&totals)[length], int offset, int step) {
      const uint32_t first = shared_address(memory) + 4 * (row * Tile::pitch + column + offset);
      for (Sum& total : totals) {
        total = 0;
      }
#pragma unroll 2
      for (int z = 0; z < cluster_size_z(); ++z) {
        const uint32_t remote = address_in_block(first, cluster_rank(place_x(), place_y(), z));
#pragma unroll
        for (int place = 0; place < length; ++place) {
          totals[place] = add_sums(totals[place], read_cluster<Sum>(remote + 4 * place * step));
        }
      }
    };
    finish_patch<Out, Sum, store, warp_rows, width, Tile::pitch>(output, tile.moved(row, column),
                                                                 read);
  }
}

}  // namespace tw::hopper
