// An op on many dense tensors in one launch, each with a range of the blocks.
//
// A block takes a tile of an elementwise op's one row, or else a whole row. The list travels in the
// kernel's arguments, so the host copies nothing to the device first, and a graph keeps it.
#pragma once

#include "portable/rows/kernel.h"

namespace tw::portable {

template <class Op, RowConfig config, int capacity>
struct RowListKernel {
  using Arguments = RowList<capacity>;
  static constexpr int threads = config.threads;
  static constexpr int tile = config.lanes * config.steps * config.width;  // 0 for whole rows

  static TW_INLINE void run(const Arguments& list) {
    const auto& entry = entry_in(list);
    // This never reaches memory: the compiler keeps the few fields that the op reads.
    RowLaunch launch = {};
#pragma unroll
    for (int slot = 0; slot < max_row_operands; ++slot) {
      RowOperand& operand = launch.problem.operands[slot];
      operand.data =
          slot < Arguments::slots ? entry.data[slot] : list.shared[slot - Arguments::slots];
      operand.column_stride = 1;
      operand.strides[0] = slot < Op::kept ? entry.columns : 1;
    }
    const auto block = static_cast<int>(block_index() - entry.first_block);
    const RowTask task = {0, tile == 0 ? block : 0, 1, block * tile, entry.columns};
    RowTeam<config> team(launch.problem, task);
    Row<Op, config> row(launch, task, team, 0);
    wait_for_earlier_kernels();
    allow_next_kernel();
    row.fetch();
    Op::run(row, list.settings);
  }

  static TW_INLINE const auto& entry_in(const Arguments& list) {
    int index = 0;
#pragma unroll
    for (int step = capacity / 2; step > 0; step /= 2) {
      const bool has_begun =
          index + step < list.count && list.entries[index + step].first_block <= block_index();
      index += has_begun ? step : 0;
    }
    return list.entries[index];
  }
};

}  // namespace tw::portable
