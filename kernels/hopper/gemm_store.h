// The two ways from a warp's wgmma sums to the output.
//
// `sums` is an array of WgmmaSums, one for each slab of 64 rows that the warpgroup multiplies, and
// `corner` is where this warp's 16 rows of the first slab begin.
#pragma once

#include "hopper/tma.h"
#include "hopper/wgmma.h"
#include "portable/finisher.h"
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
  TW_INLINE void store(Sums (&sums)[slabs], const Position& corner) {
    if constexpr (!same_type<Out, int32_t>) {
      if (!plain_ || !same_type<typename Sums::Sum, float>) {
        scale_and_shift(sums);
      }
    }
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

  // In place, since the widest tiles leave no registers to spare. The sums are floats afterwards.
  template <class Sums, int slabs>
  TW_INLINE void scale_and_shift(Sums (&sums)[slabs]) const {
#pragma unroll
    for (int index = 0; index < columns / 4; ++index) {
      const int group = index / 2;
      const float bias = read_lane(bias_[group / 4], Sums::column(group % 4) + index % 2);
#pragma unroll
      for (int row = 0; row < 2 * slabs; ++row) {
        uint32_t& bits = sums[row / 2].bits[4 * group + row % 2 * 2 + index % 2];
        const auto sum = static_cast<float>(bit_cast<typename Sums::Sum>(bits));
        bits = bit_cast<uint32_t>(alpha_ * sum + bias);
      }
    }
  }

  template <int box, class Sums>
  TW_INLINE void fill(char* slot, const Sums& sums) const {
#pragma unroll
    for (int index = 0; index < 2 * groups; ++index) {
      const uint32_t* pair = &sums.bits[4 * box * groups + 2 * index];
      const int byte = Sums::column(index / 2) * sizeof(Out);
      char* place = slot + swizzled<row_bytes>(Sums::row(index % 2), byte);
      if constexpr (sizeof(Out) == 2) {
        *reinterpret_cast<uint32_t*>(place) =
            narrow_pair<Out>(bit_cast<float>(pair[0]), bit_cast<float>(pair[1]));
      } else {
        *reinterpret_cast<Vector<uint32_t, 2>*>(place) = {pair[0], pair[1]};
      }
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

// Every other case: through the general epilogue, a patch at a time.
//
// If the cluster's z axis has split K, each block first spills all its sums. It then takes a share
// of the patches, and each of its threads adds up what the same thread spilled in every block.
template <class T, class Finish, int columns, int slabs, int warps>
class PatchStore {
 public:
  using Sums = WgmmaSums<T, columns>;

  TW_INLINE PatchStore(Finish& finisher, char* patch_memory, char* spill_memory)
      : finisher_(finisher),
        patch_{reinterpret_cast<Sum*>(patch_memory)},
        spilled_(reinterpret_cast<Group*>(spill_memory) + thread_index()) {}

  TW_INLINE void prepare(const Position& /*corner*/) const { finisher_.prepare(); }

  TW_INLINE void store(const Sums (&sums)[slabs], const Position& corner) const {
    if (cluster_size_z() > 1) {
      spill(sums);
    }
#pragma unroll 1
    for (int index = place_z(); index < slabs * across; index += cluster_size_z()) {
      if (cluster_size_z() > 1) {
        stage_totals(index);
      } else {
        static_switch<slabs * across>(index, [&](auto chosen) {
          stage([&](int group) {
            return sums[chosen / across].group(chosen % across * groups + group);
          });
        });
      }
      finisher_.finish(patch_,
                       corner.moved(index / across * warpgroup_rows, index % across * width));
    }
  }

 private:
  using Sum = SumOf<T>;
  using Group = Vector<Sum, 4>;
  static constexpr int width = smaller(columns, patch_columns);
  static constexpr int across = columns / width;
  static constexpr int groups = width / 8;
  static constexpr int threads = warps * lane_count;

  template <class GroupAt>
  TW_INLINE void stage(GroupAt group_at) const {
#pragma unroll
    for (int index = 0; index < 2 * groups; ++index) {
      const Group group = group_at(index / 2);
      Sum& place = patch_.at(Sums::row(index % 2), Sums::column(index / 2));
      reinterpret_cast<Vector<Sum, 2>&>(place) = {group[index % 2 * 2], group[index % 2 * 2 + 1]};
    }
  }

  TW_INLINE void spill(const Sums (&sums)[slabs]) const {
    sync_threads(1, threads);  // the spill takes the place of stages that others may still read
#pragma unroll
    for (int index = 0; index < slabs * columns / 8; ++index) {
      spilled_[index * threads] = sums[index / (columns / 8)].group(index % (columns / 8));
    }
    sync_cluster();
  }

  TW_INLINE void stage_totals(int patch) const {
    Group totals[groups] = {};
#pragma unroll 2
    for (int z = 0; z < cluster_size_z(); ++z) {
      const uint32_t first = address_in_block(shared_address(spilled_ + patch * groups * threads),
                                              cluster_rank(place_x(), place_y(), z));
#pragma unroll
      for (int group = 0; group < groups; ++group) {
        const auto part = bit_cast<Group>(read_cluster(first + group * threads * sizeof(Group)));
#pragma unroll
        for (int index = 0; index < 4; ++index) {
          totals[group][index] = add_sums(totals[group][index], part[index]);
        }
      }
    }
    stage([&](int group) { return totals[group]; });
  }

  Finish& finisher_;
  Patch<Sum, warp_rows, width> patch_;
  Group* spilled_;
};

}  // namespace tw::hopper
