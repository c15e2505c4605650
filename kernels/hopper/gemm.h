// out = epilogue(A * B) on Hopper, with persistent blocks in clusters.
//
// Two threads only issue TMA loads, of A and of B, into a ring of stages; a further warp adds any
// block scales. They run ahead into the next tile while the others finish this one. The multiplying
// warps form one team that shares each tile, or two that take alternate tiles, so that one's
// epilogue hides behind the other's wgmma.
//
// A cluster's x and y axes lie along M and N, and those blocks share their loads. Its z axis splits
// K; such a cluster takes a single tile.
#pragma once

#include "hopper/gemm_loader.h"
#include "hopper/gemm_scales.h"
#include "hopper/gemm_store.h"
#include "hopper/gemm_sums.h"
#include "portable/join_pieces.h"

namespace tw::hopper {

struct OverMatrices : MatrixOutputs {
  using BoxesOfA = MatrixBoxes;
};

template <class T, class Out, GemmLayout layout, GemmConfig config, class Plug = OverMatrices>
class Gemm {
 public:
  using Basic = typename Plug::template Arguments<HopperGemmArguments>;
  using Arguments = WithExtras<Basic, layout.has_extras()>;
  static constexpr int threads = thread_count(config, layout);

  static TW_INLINE void run(const Arguments& arguments) {
    Gemm gemm(arguments);
    if constexpr (layout.may_have_no_tiles()) {
      if (!gemm.tiles_.has(gemm.tiles_.first_piece(cluster_index()).tile)) {
        return;
      }
    }
    if (warp_index() >= config.multiplying_warps()) {
      gemm.load();
    } else {
      gemm.multiply(arguments);
    }
    if (cluster_size_z() > 1) {
      meet_cluster();  // a block's spilled sums must outlive its neighbours' reads
    }
  }

 private:
  using Stages = GemmStages<T, layout, config>;
  static constexpr int warpgroups = config.multiplying_warps() / 4;
  static constexpr int loader_registers = warpgroups == 2 ? 40 : 32;
  static constexpr int multiplier_registers = (512 - loader_registers) / warpgroups / 8 * 8;
  static constexpr int slabs = Stages::slabs;
  static constexpr bool is_scaled = layout.finish == GemmFinish::scaled;

  // Fetches for the store hide behind the last wgmmas. If none is left running, they come before
  // the first, provided that there are registers to spare.
  static constexpr bool prepares_first =
      layout.summing != GemmSumming::direct && slabs * config.tile_n <= 128 && warpgroups < 3;

  TW_INLINE explicit Gemm(const Arguments& arguments)
      : arguments_(arguments.basic),
        tiles_{arguments.basic.work, arguments.extras()},
        stages_(base_, arguments.basic.stages) {}

  // Passed when it is a team's turn to multiply.
  TW_INLINE Barrier turn(int team) const {
    return {base_ + max_stages * Ring::barrier_bytes_per_stage + 8 * team};
  }

  TW_INLINE void initialize_barriers() const {
    if (warp_index() == 0) {
      stages_.ring.initialize(layout.has_block_scales() ? 2 + lane_count : 2,
                              config.warps_m * (Stages::sharing_blocks() +
                                                (layout.has_block_scales() ? lane_count : 0)));
      if (lane_index() < config.teams) {
        turn(lane_index()).initialize(config.warps_m);
      }
    }
    publish_barriers(threads);
  }

  TW_INLINE Position corner(uint32_t tile) const {
    return tiles_.corner(tile, cluster_size_x() * config.tile_m, cluster_size_y() * config.tile_n)
        .moved(place_x() * config.tile_m, place_y() * config.tile_n);
  }

  // The loading warps' whole life.
  TW_INLINE void load() {
    if constexpr (trades_registers(config, layout)) {
      asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(loader_registers));
    }
    const int warp = warp_index() - config.multiplying_warps();
    if (layout.has_block_scales() && warp == 2) {
      load_scales();
    } else if (warp % 2 == 0) {
      load<config.tile_m, layout.a_k_major, Operand::a>(warp == 0, 0);
    } else {
      load<config.tile_n, layout.b_k_major, Operand::b>(warp == 1, Stages::a_bytes);
    }
    sync_warp();
    if (cluster_size_z() > 1) {
      sync_cluster();  // the one in PatchStore
    }
  }

  // The way to the first load is a chain of cache misses, and a sixth of a small GEMM's time. Most
  // of it runs beside the barriers' initialisation.
  template <int rows, bool k_major, Operand which>
  TW_INLINE void load(bool is_loader, int offset_in_stage) {
    using Boxes = Choose<which == Operand::a, typename Plug::BoxesOfA, MatrixBoxes>;
    const OperandLoader<T, rows, k_major, which, layout.is_grouped, layout.is_streamed, Boxes>
        loader(arguments_, tiles_);
    if (is_loader && elect_lane()) {
      loader.prefetch();
    }
    sync_warp();
    publish_barriers(threads);
    if (is_loader && elect_lane()) {
      loader.run(stages_.ring, stages_.address(0) + offset_in_stage, Stages::bytes);
    }
  }

  TW_INLINE void load_scales() {
    ScaleLoader<T, layout, config> loader(arguments_, *tiles_.extras, stages_);
    publish_barriers(threads);
    wait_for_earlier_kernels();
    for (Piece piece = tiles_.first_piece(cluster_index()); piece.tile < tiles_.grid().count;
         piece = tiles_.piece_after(piece, cluster_index(), cluster_count())) {
      loader.load(corner(piece.tile), piece.first_step, tiles_.steps(piece));
    }
    close_copy_group();
    wait_for_copies<0>();
  }

  // Whether the sums are then those of the whole tile.
  template <class Sums>
  TW_INLINE bool join(Sums (&sums)[slabs], const Piece& piece) const {
    constexpr int count = config.tile_n / 2;
    const auto sum_at = [&](int index) -> auto& {
      return sums[index / count].bits[index % count];
    };
    const int warp = cluster_rank(place_x(), place_y(), 0) * config.warps_m + warp_index();
    return PieceJoiner<SumOf<T>, slabs * count, decltype(sum_at)>(
               *tiles_.extras, warp, cluster_size() * config.warps_m, sum_at)
        .join(piece, cluster_index());
  }

  template <class Store>
  TW_INLINE void multiply_tiles(Store& store) {
    const int& steps = arguments_.work.steps;
    const int team = warp_index() / config.warps_m;
    const int warpgroup_row = warp_index() % config.warps_m / 4 * slabs * warpgroup_rows;
    const auto prepare = [&](uint32_t tile) {
      const Position at = corner(tile).moved(warpgroup_row + warp_index() % 4 * warp_rows, 0);
      store.prepare(at);
      return at;
    };
    wait_for_earlier_kernels();
    int turn_parity = team == 0 ? 1 : 0;
    if (config.teams > 1 && team > 0) {
      stages_.ring.skip(steps);
    }
    for (Piece piece = tiles_.first_piece(cluster_index() + team * cluster_count());
         piece.tile < tiles_.grid().count;
         piece = tiles_.piece_after(piece, cluster_index(), config.teams * cluster_count())) {
      Position at = prepares_first ? prepare(piece.tile) : Position{};
      if constexpr (config.teams > 1) {
        turn(team).wait(turn_parity);
        turn_parity ^= 1;
      }
      TileSums<T, layout, config> sums(stages_, warpgroup_row);
      sums.start(tiles_.steps(piece));
      if constexpr (config.teams > 1) {
        if (lane_index() == 0) {
          turn(team ^ 1).arrive();
        }
        stages_.ring.skip(steps);
      }
      at = prepares_first ? at : prepare(piece.tile);
      sums.wait();
      if (!layout.is_streamed || join(sums.totals, piece)) {
        store.store(sums.totals, at);
      }
    }
  }

  template <class Store>
  TW_INLINE void multiply_into(Store& store) {
    if constexpr (is_scaled) {
      ScaledStore<Store, config.tile_n, slabs> scaled(store, arguments_.output,
                                                      tiles_.extras->rare);
      multiply_tiles(scaled);
    } else {
      multiply_tiles(store);
    }
  }

  // The multiplying warps' whole life.
  TW_INLINE void multiply(const Arguments& arguments) {
    initialize_barriers();
    if constexpr (trades_registers(config, layout)) {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(multiplier_registers));
    }
    char* staging = shared_memory() + staging_offset +
                    warp_index() * staging_bytes_per_warp(config, layout.store);
    if constexpr (layout.store == GemmStore::tma) {
      prefetch_map(arguments_.out_map);
      TmaStore<Out, config.tile_n, config.store_slots> store(arguments_.out_map, arguments_.output,
                                                             staging);
      multiply_into(store);
      wait_for_stores<0>();
    } else {
      auto finisher = Plug::template finisher<Out, layout>(arguments);
      PatchStore<Choose<is_scaled, BF16, T>, decltype(finisher), config.tile_n, slabs,
                 config.warps_m>
          store(finisher, staging, shared_memory() + ring_offset(config, layout.store));
      multiply_into(store);
      finisher.close();
    }
  }

  const Basic& arguments_;
  const Tiles<layout.is_grouped, layout.is_streamed> tiles_;
  const uint32_t base_ = shared_address(shared_memory());
  Stages stages_;
};

}  // namespace tw::hopper
