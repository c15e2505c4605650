// A linear layer on many rows of x on Hopper, worked out transposed: the weights are wgmma's A
// operand, which may come from registers, so they go there straight from their codes.
//
// One warp loads tiles of both operands into a ring of stages. Each multiplying warpgroup decodes
// and multiplies by turns, and while it decodes the others keep the tensor cores busy. The blocks
// of a cluster split K, and each finishes some of the rows of x.
#pragma once

#include "hopper/linear/bulk.h"
#include "hopper/tma.h"
#include "hopper/wgmma.h"
#include "portable/linear/finish.h"
#include "portable/linear/share.h"

namespace tw::hopper {

template <class Block, LinearConfig config>
class Tiled {
 public:
  using Arguments = TiledArguments;
  static constexpr int threads = thread_count(config);
  static constexpr int resident_blocks = hopper::resident_blocks(config);

  static TW_INLINE void run(const Arguments& arguments) {
    allow_next_kernel();
    Tiled tiled(arguments);
    if (warp_index() == 0) {
      tiled.ring_.initialize(1, config.warps);
    }
    publish_barriers(threads);
    if (warp_index() >= config.warps) {
      if constexpr (trades_registers(config)) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
      }
      if (warp_index() == config.warps && elect_lane()) {
        tiled.load();
      }
    } else {
      if constexpr (trades_registers(config)) {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
      }
      tiled.multiply();
      tiled.finish();
    }
  }

 private:
  using Share = portable::Share<Block>;
  using Sums = WgmmaSums<F16, config.tile_m>;
  using Pair = Vector<float, 2>;
  static constexpr int tile_bytes = Share::tile.bytes();
  static constexpr int tile_rows = config.tile_n / WeightTile::rows;
  static constexpr int slabs = tile_rows / config.warps;
  static constexpr int multipliers = 32 * config.warps;
  static constexpr TiledMemory memory = TiledMemory::of(config, tile_bytes);

  TW_INLINE explicit Tiled(const Arguments& arguments)
      : arguments_(arguments),
        corner_(arguments.grid.corner(cluster_index(), config.tile_m, config.tile_n)),
        first_step_(place_z() * arguments.steps),
        steps_(smaller(arguments.steps, arguments.weights.tile_columns() - first_step_)),
        ring_(base_, arguments.stages) {}

  TW_INLINE uint32_t stage_address(int stage) const {
    return base_ + TiledMemory::ring + stage * memory.stage_bytes;
  }

  // Rows of tiles past the last repeat it.
  TW_INLINE void load_weights(int stage, int step) const {
    const TiledWeights& weights = arguments_.weights;
    const int first = corner_.column / WeightTile::rows;
    const int rows = weights.tile_rows() - first;
    const int64_t pitch = int64_t{weights.tile_columns()} * tile_bytes;
    const char* from = weights.data + first * pitch + int64_t{first_step_ + step} * tile_bytes;
    ring_.full(stage).arrive_expecting(memory.x_bytes + tile_rows * tile_bytes);
#pragma unroll 4
    for (int row = 0; row < tile_rows; ++row) {
      load_bytes(stage_address(stage) + memory.x_bytes + row * tile_bytes, from, tile_bytes,
                 ring_.full(stage));
      from += row + 1 < rows ? pitch : 0;
    }
  }

  // The first weights need not wait for the kernel before.
  TW_INLINE void load() {
    const int early = smaller(steps_, arguments_.stages);
    prefetch_map(arguments_.x_map);
    for (int step = 0; step < early; ++step) {
      load_weights(step, step);
    }
    wait_for_earlier_kernels();
    for (int step = 0; step < steps_; ++step, ring_.advance()) {
      const int stage = ring_.stage();
      if (step >= early) {
        ring_.wait_until_empty();
        load_weights(stage, step);
      }
      static_for<2>([&](int half) {
        const int k = (first_step_ + step) * WeightTile::depth + half * WeightTile::depth / 2;
        load_box(stage_address(stage) + half * memory.x_bytes / 2, arguments_.x_map,
                 {k, corner_.row, 0, 0}, ring_.full(stage));
      });
    }
  }

  TW_INLINE void multiply_tile(Sums& sums, int tile_row, int step) const {
    constexpr int parts = WeightTile::depth / 16;
    const uint32_t stage = stage_address(ring_.stage());
    const Share share =
        Share::load(shared_pointer(stage + memory.x_bytes + tile_row * tile_bytes), lane_index());
    Vector<uint32_t, 4> weights[parts];
    static_for<parts>([&](auto part) { weights[part] = share.template fragment<part>(); });
    const Descriptor<true, config.tile_m> x = {stage};
    open_wgmma_group();
    static_for<parts>([&](int part) {
      sums.template multiply<true>(weights[part], x.at(0, part), part > 0 ? 1 : step);
    });
    close_wgmma_group();
    wait_for_wgmma<0>();
  }

  TW_INLINE uint32_t sums_address(int row, int column) const {
    return base_ + TiledMemory::ring + 4 * (row * memory.pitch + column);
  }

  // Leaves the sums in shared memory, with a line for each row of x.
  TW_INLINE void multiply() {
    Sums sums[slabs];
#pragma unroll 1
    for (int step = 0; step < steps_; ++step, ring_.advance()) {
      ring_.wait_until_full();
      static_for<slabs>(
          [&](int slab) { multiply_tile(sums[slab], slab * config.warps + warp_index(), step); });
      if (lane_index() == 0) {
        ring_.empty(ring_.stage()).arrive();
      }
    }
    sync_threads(1, multipliers);
    static_for<slabs>([&](int slab) {
      sums[slab].settle();
      const int column =
          (slab * config.warps + warp_index()) * WeightTile::rows + lane_index() / 4 * 2;
#pragma unroll
      for (int group = 0; group < config.tile_m / 8; ++group) {
        const Vector<float, 4> four = sums[slab].group(group);
        static_for<2>([&](int next) {
          *reinterpret_cast<Pair*>(shared_pointer(
              sums_address(Sums::column(group) + next, column))) = {four[next], four[next + 2]};
        });
      }
    });
  }

  // Of the whole cluster, in order.
  TW_INLINE Pair total(int row, int column) const {
    const uint32_t address = sums_address(row, column);
    if (cluster_size_z() == 1) {
      return *reinterpret_cast<const Pair*>(shared_pointer(address));
    }
    Pair parts[LinearConfig::max_cluster_k] = {};
    static_for<LinearConfig::max_cluster_k>([&](int rank) {
      if (rank < cluster_size_z()) {
        asm volatile("ld.shared::cluster.v2.f32 {%0, %1}, [%2];"
                     : "=f"(parts[rank][0]), "=f"(parts[rank][1])
                     : "r"(address_in_block(address, rank)));
      }
    });
    Pair sums = {};
    for (const Pair& part : parts) {
      sums = {sums[0] + part[0], sums[1] + part[1]};
    }
    return sums;
  }

  TW_INLINE void finish() const {
    constexpr int pairs = config.tile_n / 2;
    constexpr int teams = multipliers / pairs;
    const LinearFinish& finish = arguments_.finish;
    const int column = 2 * (thread_index() % pairs);
    wait_for_earlier_kernels();
    portable::ColumnPair pair(finish, smaller(corner_.column + column, (finish.n - 1) & ~1));
    pair.fetch_columns();
    if (cluster_size_z() > 1) {
      sync_cluster();
    } else {
      sync_threads(1, multipliers);
    }
    if (corner_.column + column < finish.n) {
      pair.finish_rows(corner_.row + place_z() * teams + thread_index() / pairs,
                       smaller(corner_.row + config.tile_m, finish.m), cluster_size_z() * teams,
                       [&](int row) { return total(row - corner_.row, column); });
    }
    if (cluster_size_z() > 1) {
      meet_cluster();  // a block's sums must outlive its neighbours' reads
    }
  }

  const Arguments& arguments_;
  const uint32_t base_ = shared_address(shared_memory());
  const Position corner_;  // a row of x, and one of the weights
  const int first_step_;
  const int steps_;
  Ring ring_;
};

}  // namespace tw::hopper
