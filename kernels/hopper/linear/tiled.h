// A linear layer on many rows of x on Hopper, worked out transposed: the weights are wgmma's A
// operand, which may come from registers, so they go there straight from their codes.
//
// Two threads load tiles of the two operands into a ring of stages. Each multiplying warpgroup
// decodes and multiplies by turns, and while it decodes the others keep the tensor cores busy. The
// blocks of a cluster split K, and each finishes some of the rows of x.
#pragma once

#include "hopper/linear/bulk.h"
#include "hopper/linear/sums.h"
#include "hopper/tma.h"
#include "portable/linear/finish.h"
#include "portable/linear/share.h"

namespace tw::hopper {

template <class Block, OutputFormat output, LinearConfig config>
class Tiled {
 public:
  using Arguments = TiledArguments;
  static constexpr int threads = thread_count(config);
  static constexpr int resident_blocks = hopper::resident_blocks(config);

  static TW_INLINE void run(const Arguments& arguments) {
    allow_next_kernel();
    Tiled tiled(arguments);
    if (warp_index() == 0) {
      tiled.ring_.initialize(2, config.warps);
      if (lane_index() == 0) {
        tiled.lines_.initialize();
      }
    }
    publish_barriers(threads);
    if (warp_index() >= config.warps) {
      if constexpr (trades_registers(config)) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 72;");
      }
      if (warp_index() == config.warps && elect_lane()) {
        tiled.load_weights();
      }
      if (warp_index() == config.warps + 1 && elect_lane()) {
        tiled.load_x();
      }
    } else {
      if constexpr (trades_registers(config)) {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 216;");
      }
      tiled.multiply();
    }
  }

 private:
  using Share = portable::Share<Block>;
  using Sums = WgmmaSums<F16, config.tile_m>;
  static constexpr int tile_bytes = Share::tile.bytes();
  static constexpr int tile_rows = config.tile_n / WeightTile::rows;
  static constexpr int slabs = tile_rows / config.warps;
  static constexpr int pairs = config.tile_n / 2;  // of columns, one for each thread of a team
  static constexpr int teams = 32 * config.warps / pairs;
  static constexpr TiledMemory memory = TiledMemory::of(config, tile_bytes);
  using Lines = SumLines<config, memory.pitch>;

  TW_INLINE explicit Tiled(const Arguments& arguments)
      : arguments_(arguments),
        corner_(arguments.grid.corner(cluster_index(), config.tile_m, config.tile_n)),
        first_step_(place_z() * arguments.steps),
        steps_(smaller(arguments.steps, arguments.weights.tile_columns() - first_step_)),
        ring_(base_, config.stages),
        lines_(base_ + memory.sums, {base_ + max_stages * Ring::barrier_bytes_per_stage}) {}

  TW_INLINE uint32_t stage_address(int stage) const {
    return base_ + TiledMemory::ring + stage * memory.stage_bytes;
  }

  // They need not wait for the kernel before. Rows of tiles past the last repeat it.
  TW_INLINE void load_weights() {
    const TiledWeights& weights = arguments_.weights;
    const int first = corner_.column / WeightTile::rows;
    const int last = weights.tile_rows() - first - 1;
    const int64_t pitch = int64_t{weights.tile_columns()} * tile_bytes;
    const char* from = weights.data + first * pitch + int64_t{first_step_} * tile_bytes;
#pragma unroll 1
    for (int step = 0; step < steps_; ++step, from += tile_bytes, ring_.advance()) {
      const Barrier full = ring_.full(ring_.stage());
      ring_.wait_until_empty();
      full.arrive_expecting(tile_rows * tile_bytes);
      const char* tile = from;
      static_for<tile_rows>([&](int row) {
        load_bytes(stage_address(ring_.stage()) + memory.x_bytes + row * tile_bytes, tile,
                   tile_bytes, full);
        tile += row < last ? pitch : 0;
      });
    }
  }

  TW_INLINE void load_x() {
    prefetch_map(arguments_.x_map);
    wait_for_earlier_kernels();
#pragma unroll 1
    for (int step = first_step_; step < first_step_ + steps_; ++step, ring_.advance()) {
      const Barrier full = ring_.full(ring_.stage());
      ring_.wait_until_empty();
      full.arrive_expecting(memory.x_bytes);
      static_for<2>([&](int half) {
        const int k = step * WeightTile::depth + half * WeightTile::depth / 2;
        load_box(stage_address(ring_.stage()) + half * memory.x_bytes / 2, arguments_.x_map,
                 {k, corner_.row, 0, 0}, full);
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

  // The multiplying warps' whole life.
  TW_INLINE void multiply() {
    const LinearFinish& finish = arguments_.finish;
    const int column = 2 * (thread_index() % pairs);
    portable::ColumnPair<output> pair(finish,
                                      smaller(corner_.column + column, (finish.n - 1) & ~1));
    wait_for_earlier_kernels();
    pair.fetch_columns();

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
    lines_.exchange(sums);

    if (corner_.column + column < finish.n) {
      constexpr int batch = smaller(divide_up(Lines::rows, teams), 16);
      pair.template finish_rows<batch>(
          corner_.row + place_z() + thread_index() / pairs * config.cluster_k,
          smaller(corner_.row + config.tile_m, finish.m), teams * config.cluster_k,
          [&](int row) { return lines_.total(row - corner_.row, column); });
    }
  }

  const Arguments& arguments_;
  const uint32_t base_ = shared_address(shared_memory());
  const Position corner_;  // a row of x, and one of the weights
  const int first_step_;
  const int steps_;
  Ring ring_;
  const Lines lines_;
};

}  // namespace tw::hopper
