// One thread's loads of one operand of the Hopper GEMM. Blocks of a cluster that need the same tile
// each fetch a share of its lines and send it to all of them, which divides the traffic from L2.
#pragma once

#include "common/gemm_config.h"
#include "hopper/tma.h"
#include "portable/tiles.h"

namespace tw::hopper {

enum class Operand { a, b };

// Asks TMA for the boxes of an operand that lies in memory as it is.
struct MatrixBoxes {
  const TensorMap& map;

  TW_INLINE MatrixBoxes(const HopperGemmArguments& /*arguments*/, const TensorMap& operand)
      : map(operand) {}

  TW_INLINE void prefetch(const Coordinates& at) const { prefetch_box(map, at); }
  TW_INLINE void load(uint32_t to, const Coordinates& at, Barrier done) const {
    load_box(to, map, at, done);
  }
  TW_INLINE void multicast(uint32_t to, const Coordinates& at, Barrier done, uint16_t ranks) const {
    multicast_box(to, map, at, done, ranks);
  }
};

template <class T, int rows, bool k_major, Operand which, bool is_grouped, bool is_streamed,
          class Boxes>
class OperandLoader {
 public:
  template <class Arguments>
  TW_INLINE OperandLoader(const Arguments& arguments, const Tiles<is_grouped, is_streamed>& tiles)
      : arguments_(arguments),
        tiles_(tiles),
        map_(is_a ? arguments.a_map : arguments.b_map),
        boxes_(arguments, map_),
        operand_(is_a ? arguments.a : arguments.b),
        first_tile_(tiles.grid().locate(first_piece_.tile)),
        first_box_(moved(first_box(first_tile_), first_piece_.first_step, 0)) {}

  // While the previous kernel ends, memory would be idle. The clusters that need the same boxes
  // take turns to ask for them, since asking twice costs as much as loading.
  TW_INLINE void prefetch() const {
    const TileGrid& grid = tiles_.grid();
    prefetch_map(map_);
#pragma unroll 1
    for (int step = is_a ? first_tile_.column : first_tile_.row; step < arguments_.prefetch;
         step += is_a ? grid.columns : grid.rows) {
#pragma unroll
      for (int block = 0; block < blocks; ++block) {
        boxes_.prefetch(moved(first_box_, step, block));
      }
    }
  }

  // Loads all this block's tiles. The one of stage i goes to `first_stage + i * stage_bytes`.
  TW_INLINE void run(Ring ring, uint32_t first_stage, int stage_bytes) const {
    const uint16_t ranks = sharers();
    const uint32_t first_share = first_stage + first_line() * row_bytes;
    Piece piece = first_piece_;
    Coordinates at = first_box_;
    wait_for_earlier_kernels();
    while (true) {
#pragma unroll 1
      for (int step = 0; step < tiles_.steps(piece); ++step, at = moved(at, 1, 0)) {
        const Barrier full = ring.full(ring.stage());
        const uint32_t share = first_share + ring.stage() * stage_bytes;
        ring.wait_until_empty();
        full.arrive_expecting(rows * row_bytes);
#pragma unroll
        for (int block = 0; block < blocks; ++block) {
          const uint32_t to = share + block * lines * row_bytes;
          if (operand_.share == lines) {
            boxes_.load(to, moved(at, 0, block), full);
          } else {
            boxes_.multicast(to, moved(at, 0, block), full, ranks);
          }
        }
        ring.advance();
      }
      piece = tiles_.piece_after(piece, cluster_index(), cluster_count());
      if (piece.tile >= tiles_.grid().count) {
        break;
      }
      at = moved(first_box(tiles_.grid().locate(piece.tile)), piece.first_step, 0);
    }
    // Any sooner, and what the next kernel prefetches would only delay our own loads.
    allow_next_kernel();
    if (operand_.share < lines) {
      ring.wait_until_drained();  // a release that reaches a block after its end is a fault
    }
  }

 private:
  static constexpr bool is_a = which == Operand::a;
  static constexpr int line_length = row_bytes / sizeof(T);
  static constexpr int lines = k_major ? rows : line_length;
  static constexpr int blocks = k_major ? 1 : rows / line_length;
  static_assert(lines * blocks == rows);

  // The ranks, as a mask, of the blocks in this one's row of the cluster (A) or its column (B).
  static TW_INLINE uint16_t sharers() {
    if constexpr (is_a) {
      const int pattern = cluster_size_x() == 1 ? 0xff : (cluster_size_x() == 2 ? 0x55 : 0x11);
      const int plane = (1 << cluster_size_x() * cluster_size_y()) - 1;
      return (pattern & plane) << cluster_rank(place_x(), 0, place_z());
    } else {
      return ((1 << cluster_size_x()) - 1) << cluster_rank(0, place_y(), place_z());
    }
  }

  TW_INLINE int first_line() const {
    return (is_a ? place_y() : place_x()) * operand_.share;
  }

  // This block's first box for a cluster's tile.
  TW_INLINE Coordinates first_box(Position tile) const {
    const GemmWork& work = arguments_.work;
    int row = rows * (is_a ? tile.row * cluster_size_x() + place_x()
                           : tile.column * cluster_size_y() + place_y());
    if constexpr (is_grouped) {
      const Position corner = tiles_.corner(tile, 0, 0);
      tile.inner = corner.inner;
      row = is_a ? corner.row + rows * place_x() : row;
    }
    const int k = (work.slice(tile) * cluster_size_z() + place_z()) * work.steps * line_length;
    return {k_major ? k : row, (k_major ? row : k) + first_line(),
            operand_.has_inner ? tile.inner : 0, operand_.has_outer ? tile.outer : 0};
  }

  static TW_INLINE Coordinates moved(const Coordinates& at, int steps, int block) {
    return {at.x + (k_major ? steps : block) * line_length,
            at.y + (k_major ? 0 : steps) * line_length, at.z, at.w};
  }

  const HopperGemmArguments& arguments_;
  const Tiles<is_grouped, is_streamed> tiles_;
  const TensorMap& map_;
  const Boxes boxes_;
  const TmaOperand operand_;
  const Piece first_piece_ = tiles_.first_piece(cluster_index());
  const Position first_tile_;
  const Coordinates first_box_;
};

}  // namespace tw::hopper
