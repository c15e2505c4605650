// Loads one operand of the Hopper GEMM. Blocks of a cluster that need the same tile each fetch a
// share of its lines and send it to all of them, which divides the traffic from L2.
#pragma once

#include "common/gemm_config.h"
#include "hopper/tma.h"

namespace tw::hopper {

// The blocks that share a tile.
struct Sharers {
  int count;
  int index;       // of this block among them
  int first_rank;  // in the cluster
  int rank_stride;
};

template <class T, int rows, bool k_major>
class OperandLoader {
 public:
  TW_INLINE OperandLoader(const TensorMap& map, const Matrix& operand, const Sharers& sharers)
      : map_(map), operand_(operand), first_line_(lines / sharers.count * sharers.index) {
    if (sharers.count > 1) {
      for (int index = 0; index < sharers.count; ++index) {
        ranks_ |= 1 << (sharers.first_rank + index * sharers.rank_stride);
      }
    }
    prefetch_map(map);
  }

  // A place in the [rows, K] operand, as the other functions take it: in the map, a batch axis
  // that the operand is broadcast along has size 1.
  TW_INLINE Position locate(const Position& place) const {
    return {operand_.outer_stride == 0 ? 0 : place.outer,
            operand_.inner_stride == 0 ? 0 : place.inner, place.row, place.column};
  }

  TW_INLINE void prefetch(const Position& corner) const {
#pragma unroll
    for (int block = 0; block < blocks; ++block) {
      prefetch_box(map_, box(corner, block));
    }
  }

  TW_INLINE void load(uint32_t tile, const Position& corner, Barrier done) const {
#pragma unroll
    for (int block = 0; block < blocks; ++block) {
      const uint32_t to = tile + (block * lines + first_line_) * row_bytes;
      if (ranks_ == 0) {
        load_box(to, map_, box(corner, block), done);
      } else {
        multicast_box(to, map_, box(corner, block), done, ranks_);
      }
    }
  }

 private:
  static constexpr int line_length = row_bytes / sizeof(T);
  static constexpr int lines = k_major ? rows : line_length;
  static constexpr int blocks = k_major ? 1 : rows / line_length;
  static_assert(lines * blocks == rows);

  TW_INLINE Coordinates box(const Position& corner, int block) const {
    return {k_major ? corner.column : corner.row + block * line_length,
            (k_major ? corner.row : corner.column) + first_line_, corner.inner, corner.outer};
  }

  const TensorMap& map_;
  const Matrix& operand_;
  int first_line_;
  uint16_t ranks_ = 0;
};

}  // namespace tw::hopper
