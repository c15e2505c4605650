// Stream-K: the last tiles of a GEMM, whose count would leave workers idle, are laid end to end
// along K, and each worker takes an equal run of those steps. A worker is a block or a cluster.
#pragma once

#include "common/arithmetic.h"

namespace tw {

// Consecutive steps of one tile.
struct Piece {
  uint32_t tile;
  int first_step = 0;
  int steps = 0;
};

struct StreamK {
  static constexpr int64_t max_steps = 1 << 30;  // of all tiles together
  static constexpr uint32_t no_tile = ~0U;

  uint32_t workers;
  uint32_t whole_tiles;  // these come first, and each worker takes as many
  uint32_t steps;        // of all the other tiles
  Divisor tile_steps;
  Divisor run_steps;  // a worker's share of `steps`

  // Shares out the tiles of the last `waves` among up to `workers`, in multiples of `unit` steps.
  static TW_INLINE StreamK of(int64_t tiles, int64_t tile_steps, int64_t unit, int64_t workers,
                              int64_t waves) {
    const int64_t whole_tiles = larger<int64_t>(divide_up(tiles, workers) - waves, 0) * workers;
    const int64_t steps = (tiles - whole_tiles) * tile_steps;
    // Cutting a tile any finer would cost more in adding its parts than it saves.
    constexpr int most_parts = 8;
    const int64_t run_steps =
        round_up(larger(divide_up(steps, workers), divide_up(tile_steps, most_parts)), unit);
    return {static_cast<uint32_t>(whole_tiles > 0 ? workers : divide_up(steps, run_steps)),
            static_cast<uint32_t>(whole_tiles), static_cast<uint32_t>(steps),
            Divisor::of(tile_steps), Divisor::of(run_steps)};
  }

  [[nodiscard]] TW_INLINE Piece first(uint32_t worker) const { return from_tile(worker, worker); }

  // After a worker's last piece comes one of no_tile.
  [[nodiscard]] TW_INLINE Piece after(const Piece& piece, uint32_t worker) const {
    return piece.tile < whole_tiles
               ? from_tile(piece.tile + workers, worker)
               : from_step(start(piece.tile) + piece.first_step + piece.steps, worker);
  }

  // The workers from the one to the other share this tile, which is not among the whole ones.
  [[nodiscard]] TW_INLINE uint32_t first_worker(uint32_t tile) const {
    return run_steps.quotient(start(tile));
  }
  [[nodiscard]] TW_INLINE uint32_t last_worker(uint32_t tile) const {
    return run_steps.quotient(start(tile + 1) - 1);
  }

 private:
  [[nodiscard]] TW_INLINE uint32_t start(uint32_t tile) const {
    return (tile - whole_tiles) * tile_steps.value;
  }

  [[nodiscard]] TW_INLINE Piece from_tile(uint32_t tile, uint32_t worker) const {
    return tile < whole_tiles ? Piece{tile, 0, static_cast<int>(tile_steps.value)}
                              : from_step(worker * run_steps.value, worker);
  }

  [[nodiscard]] TW_INLINE Piece from_step(uint32_t step, uint32_t worker) const {
    const uint32_t end = smaller((worker + 1) * run_steps.value, steps);
    const uint32_t first_step = tile_steps.remainder(step);
    return {step < end ? whole_tiles + tile_steps.quotient(step) : no_tile,
            static_cast<int>(first_step),
            static_cast<int>(smaller(tile_steps.value - first_step, end - step))};
  }
};

// Where the pieces of shared tiles meet. A worker has at most two such pieces: one that begins a
// tile, and one that does not.
struct StreamKParts {
  static constexpr int per_worker = 2;

  void* sums = nullptr;          // [workers, per_worker, a worker's warps, a warp's sums]
  uint32_t* arrivals = nullptr;  // [workers, a worker's warps]; zeros at the launch
};

}  // namespace tw
