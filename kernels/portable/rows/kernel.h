// The one kernel of all row ops.
//
// A team of threads, from one lane to a whole block, takes a row. It loads the row into registers
// once, with every load in flight together, and the op's passes work from there. A row too long for
// that is read again by each pass, from L2. An op with column sums gives each team a strip of rows,
// and fetches the next while it works on one.
#pragma once

#include "common/rows/ops.h"
#include "portable/rows/narrower.h"
#include "portable/rows/row.h"

namespace tw::portable {

// Each config serves one problem, with a range of the blocks.
template <class Op, RowConfig first, RowConfig... others>
struct RowKernel {
  struct Arguments {
    RowLaunch parts[1 + sizeof...(others)];
  };
  static constexpr int threads = first.threads;
  // With no branches to stop it, the compiler would start so many loads that few blocks fit.
  static constexpr int resident_blocks =
      first.is_full ? 3584 / (threads * larger(first.steps, 4)) : 1;

  static TW_INLINE void run(const Arguments& arguments) {
    run_parts<first, others...>(arguments.parts, block_index());
  }

  template <RowConfig config, RowConfig... rest>
  static TW_INLINE void run_parts(const RowLaunch* parts, uint32_t block) {
    if constexpr (sizeof...(rest) > 0) {
      if (block >= parts->blocks) {
        return run_parts<rest...>(parts + 1, block - parts->blocks);
      }
    }
    run_task<config>(*parts, block * (threads / config.lanes) + thread_index() / config.lanes);
  }

  template <RowConfig config>
  static TW_INLINE void run_task(const RowLaunch& launch, uint32_t index) {
    const RowProblem& problem = launch.problem;
    const bool is_live = config.lanes == threads || index < launch.tasks.count;
    RowTask task = launch.tasks.task(is_live ? index : 0, problem.columns);
    task.rows = !is_live ? 0 : config.sums == 0 ? 1 : task.rows;
    task.end_column = is_live ? task.end_column : 0;
    RowTeam<config> team(problem, task);
    Row<Op, config> row(launch, task, team, 0);
    wait_for_earlier_kernels();
    allow_next_kernel();
    row.fetch();
    if constexpr (config.sums == 0) {
      Op::run(row, problem.settings);
    } else {
      team.clear_sums();
      for (int ordinal = 1; ordinal <= launch.tasks.strip_rows; ++ordinal) {
        Row<Op, config> next(launch, task, team, ordinal);
        next.fetch();
        Op::run(row, problem.settings);
        row = next;
      }
      team.store_sums();
    }
  }
};

}  // namespace tw::portable
