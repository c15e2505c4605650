// out = x @ weights', on blocks as a file holds them. A warp makes one element at a time.
//
// Its lanes take neighbouring weights, so their loads of levels and of x coalesce.
#pragma once

#include "common/block_linear.h"
#include "common/blocks.h"
#include "portable/lanes.h"

namespace tw::portable {

template <class Block, class In, class Out>
struct BlockProducts {
  using Arguments = BlockLinear;
  static constexpr int threads = Arguments::threads;
  static constexpr int warps = threads / lane_count;

  static TW_INLINE void run(const Arguments& problem) {
    allow_next_kernel();
    wait_for_earlier_kernels();
    for (int64_t index = int64_t{block_index()} * warps + warp_index();
         index < int64_t{problem.m} * problem.n; index += int64_t{block_count()} * warps) {
      const int64_t row = index % problem.m;
      const int64_t column = index / problem.m;
      const float sum = across_lanes<lane_count>(lane_sum(problem, row, column), plus);
      if (lane_index() == 0) {
        static_cast<Out*>(problem.out.data)[problem.out.offset(0, 0, row, column)] =
            narrow<Out>(sum);
      }
    }
  }

  static TW_INLINE float lane_sum(const Arguments& problem, int64_t row, int64_t column) {
    const In* x = static_cast<const In*>(problem.x.data) + row * problem.x.row_stride;
    const Block* blocks =
        reinterpret_cast<const Block*>(problem.blocks) + column * (problem.k / Block::size);
    float sum = 0;
#pragma unroll 8
    for (uint32_t k = lane_index(); k < static_cast<uint32_t>(problem.k); k += lane_count) {
      const Block& block = blocks[k / Block::size];
      const int place = k % Block::size;
      const int group = place / Block::group;
      const float weight = block.scale(group) * level(block, place) + block.offset(group);
      sum += weight * widen<float>(x[k * problem.x.column_stride]);
    }
    return sum;
  }

  // NVRTC would put a table that is indexed into private memory, so here it is two integers.
  static TW_INLINE int level(const Block& block, int place) {
    if constexpr (HasTable<Block>) {
      const int code = block.codes[place];
      return static_cast<int8_t>((code < 8 ? eight_levels<0> : eight_levels<8>) >> code % 8 * 8);
    } else {
      return block.level(place);
    }
  }

  template <int first>
  static constexpr uint64_t eight_levels = [] {
    uint64_t levels = 0;
    for (int code = 0; code < 8; ++code) {
      levels |= uint64_t{static_cast<uint8_t>(Block::level_of(first + code))} << 8 * code;
    }
    return levels;
  }();
};

}  // namespace tw::portable
