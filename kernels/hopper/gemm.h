// out = epilogue(A * B) on Hopper, with persistent blocks in clusters.
//
// Two threads only issue TMA loads, of A and of B, into a ring of stages. They run ahead into the
// next tile while the others finish this one. The multiplying warps form one team that shares each
// tile, or two that take alternate tiles, so that one's epilogue hides behind the other's wgmma.
//
// A cluster's x and y axes lie along M and N, and those blocks share their loads. Its z axis splits
// K; such a cluster takes a single tile.
#pragma once

#include "hopper/gemm_loader.h"
#include "hopper/gemm_store.h"

namespace tw::hopper {

template <class T, class Out, GemmLayout layout, GemmConfig config>
class Gemm {
 public:
  using Arguments = HopperGemmArguments;
  static constexpr int threads = thread_count(config);

  static TW_INLINE void run(const Arguments& arguments) {
    Gemm gemm(arguments);
    if (warp_index() >= config.multiplying_warps()) {
      gemm.load();
    } else {
      gemm.multiply();
    }
    if (cluster_size_z() > 1) {
      meet_cluster();  // a block's spilled sums must outlive its neighbours' reads
    }
  }

 private:
  static constexpr int warpgroups = config.multiplying_warps() / 4;
  static constexpr int loader_registers = warpgroups == 2 ? 40 : 32;
  static constexpr int multiplier_registers = (512 - loader_registers) / warpgroups / 8 * 8;
  static constexpr int slabs = config.tile_m / (config.warps_m * warp_rows);
  static constexpr int a_bytes = config.tile_m * row_bytes;
  static constexpr int stage_bytes = config.stage_bytes(sizeof(T));
  static_assert(config.tile_k * sizeof(T) == row_bytes && config.warps_n == 1);
  using Sums = WgmmaSums<T, config.tile_n>;

  TW_INLINE explicit Gemm(const Arguments& arguments)
      : arguments_(arguments), work_(arguments.work), ring_(base_, arguments.stages) {}

  TW_INLINE uint32_t stage_address(int stage) const {
    return base_ + ring_offset(config, layout.store) + stage * stage_bytes;
  }

  // Passed when it is a team's turn to multiply.
  TW_INLINE Barrier turn(int team) const {
    return {base_ + max_stages * Ring::barrier_bytes_per_stage + 8 * team};
  }

  static TW_INLINE int sharing_blocks() { return cluster_size_x() * cluster_size_y(); }

  TW_INLINE void initialize_barriers() const {
    if (warp_index() == 0) {
      ring_.initialize(2, config.warps_m * sharing_blocks());
      if (lane_index() < config.teams) {
        turn(lane_index()).initialize(config.warps_m);
      }
    }
    publish_barriers(threads);
  }

  TW_INLINE Position corner(uint32_t tile) const {
    return work_.grid
        .corner(tile, cluster_size_x() * config.tile_m, cluster_size_y() * config.tile_n)
        .moved(place_x() * config.tile_m, place_y() * config.tile_n);
  }

  // The loading warps' whole life.
  TW_INLINE void load() {
    if constexpr (trades_registers(config)) {
      asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(loader_registers));
    }
    const int warp = warp_index() - config.multiplying_warps();
    if (warp % 2 == 0) {
      load<OperandLoader<T, config.tile_m, layout.a_k_major, Operand::a>>(warp == 0, 0);
    } else {
      load<OperandLoader<T, config.tile_n, layout.b_k_major, Operand::b>>(warp == 1, a_bytes);
    }
    sync_warp();
    if (cluster_size_z() > 1) {
      sync_cluster();  // the one in PatchStore
    }
  }

  // The way to the first load is a chain of cache misses, and a sixth of a small GEMM's time. Most
  // of it runs beside the barriers' initialisation.
  template <class Loader>
  TW_INLINE void load(bool is_loader, int offset_in_stage) {
    const Loader loader(arguments_);
    if (is_loader && elect_lane()) {
      loader.prefetch();
    }
    sync_warp();
    publish_barriers(threads);
    if (is_loader && elect_lane()) {
      loader.run(ring_, stage_address(0) + offset_in_stage, stage_bytes);
    }
  }

  // Tells each block that loads into this stage that this warp is done with it.
  TW_INLINE void release(int stage) const {
    if (lane_index() < sharing_blocks()) {
      ring_.empty(stage).arrive_in_block(cluster_rank(0, 0, place_z()) + lane_index());
    }
  }

  // Starts all of a tile's wgmmas. Returns the last stage, which those still running are reading.
  TW_INLINE int start_tile(Sums (&sums)[slabs], int warpgroup_row) {
    int previous = 0;
#pragma unroll 1
    for (int step = 0; step < work_.steps; ++step) {
      const uint32_t stage = stage_address(ring_.stage());
      const Descriptor<layout.a_k_major, config.tile_k> a = {stage + warpgroup_row * row_bytes};
      const Descriptor<layout.b_k_major, config.tile_k> b = {stage + a_bytes};
      ring_.wait_until_full();
      open_wgmma_group();
#pragma unroll
      for (int part = 0; part < row_bytes / wgmma_k_bytes; ++part) {
#pragma unroll
        for (int slab = 0; slab < slabs; ++slab) {
          sums[slab].template multiply<layout.a_k_major, layout.b_k_major>(
              a.at(slab * warpgroup_rows, part), b.at(0, part), part > 0 ? 1 : step);
        }
      }
      close_wgmma_group();
      wait_for_wgmma<1>();
      if (step > 0) {
        release(previous);
      }
      previous = ring_.stage();
      ring_.advance();
    }
    return previous;
  }

  template <class Store>
  TW_INLINE void multiply_tiles(Store& store) {
    const int team = warp_index() / config.warps_m;
    const int warpgroup_row = warp_index() % config.warps_m / 4 * slabs * warpgroup_rows;
    wait_for_earlier_kernels();
    int turn_parity = team == 0 ? 1 : 0;
    if (config.teams > 1 && team > 0) {
      ring_.skip(work_.steps);
    }
    for (uint32_t tile = cluster_index() + team * cluster_count(); tile < work_.grid.count;
         tile += config.teams * cluster_count()) {
      if constexpr (config.teams > 1) {
        turn(team).wait(turn_parity);
        turn_parity ^= 1;
      }
      Sums sums[slabs];
      const int last_stage = start_tile(sums, warpgroup_row);
      if constexpr (config.teams > 1) {
        if (lane_index() == 0) {
          turn(team ^ 1).arrive();
        }
        ring_.skip(work_.steps);
      }
      const Position at = corner(tile).moved(warpgroup_row + warp_index() % 4 * warp_rows, 0);
      store.prepare(at);
      wait_for_wgmma<0>();
      release(last_stage);
#pragma unroll
      for (Sums& slab : sums) {
        slab.settle();
      }
      store.store(sums, at);
    }
  }

  // The multiplying warps' whole life.
  TW_INLINE void multiply() {
    initialize_barriers();
    if constexpr (trades_registers(config)) {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(multiplier_registers));
    }
    char* staging = shared_memory() + staging_offset +
                    warp_index() * staging_bytes_per_warp(config, layout.store);
    if constexpr (layout.store == GemmStore::tma) {
      prefetch_map(arguments_.out_map);
      TmaStore<Out, config.tile_n, config.store_slots> store(arguments_.out_map, arguments_.output,
                                                             staging);
      multiply_tiles(store);
      wait_for_stores<0>();
    } else {
      PatchStore<T, Out, layout.store, config.tile_n, slabs, config.warps_m> store(
          arguments_.output, staging, shared_memory() + ring_offset(config, layout.store));
      multiply_tiles(store);
    }
  }

  const Arguments& arguments_;
  const GemmWork& work_;
  const uint32_t base_ = shared_address(shared_memory());
  Ring ring_;
};

}  // namespace tw::hopper
