// An elementwise op on many dense tensors in one launch, each with a range of the blocks.
//
// The list travels in the kernel's arguments, so the host copies nothing to the device first.
#pragma once

#include "portable/rows/kernel.h"

namespace tw::portable {

template <class Op, RowConfig config>
struct RowListKernel {
  using Arguments = RowList;
  static constexpr int threads = config.threads;

  static TW_INLINE void run(const Arguments& list) {
    int index = 0;
#pragma unroll
    for (int step = RowList::capacity / 2; step > 0; step /= 2) {
      const bool has_begun =
          index + step < list.count && list.entries[index + step].first_block <= block_index();
      index += has_begun ? step : 0;
    }
    const RowList::Entry& entry = list.entries[index];
    // This never reaches memory: the compiler keeps the few fields that the op reads.
    RowLaunch launch = {};
#pragma unroll
    for (int slot = 0; slot < RowList::slots; ++slot) {
      launch.problem.operands[slot].data = entry.data[slot];
      launch.problem.operands[slot].column_stride = 1;
    }
    constexpr int tile = config.lanes * config.steps * config.width;
    const int first = static_cast<int>(block_index() - entry.first_block) * tile;
    const RowTask task = {0, 0, 1, first, entry.columns};
    RowTeam<config> team(launch.problem, task);
    Row<Op, config> row(launch, task, team, 0);
    wait_for_earlier_kernels();
    allow_next_kernel();
    row.fetch();
    Op::run(row, list.settings);
  }
};

}  // namespace tw::portable
