#include "gpu/row_lists.h"

#include <algorithm>

#include "gpu/row_kernels.h"
#include "select/row_pick.h"

namespace tw::gpu {
namespace {

// Whether a list's entry can stand for it.
bool is_flat(const RowProblem& problem) {
  const auto is_contiguous = [&](const RowOperand& operand) {
    return operand.dtype == no_type || operand.is_scalar || operand.column_stride == 1 ||
           problem.columns == 1;
  };
  const bool are_rows_adjacent = problem.op == RowOp::square_sum && problem.axes == 1 &&
                                 problem.operands[0].strides[0] == problem.columns;
  return problem.op != RowOp::clip && (problem.rows == 1 || are_rows_adjacent) &&
         std::ranges::all_of(problem.operands, is_contiguous);
}

}  // namespace

RowLists::RowLists(Gpu& gpu, size_t count)
    : gpu_(gpu),
      capacity_(count > short_row_list && gpu.target().is_nvidia() ? long_row_list
                                                                   : short_row_list) {}

bool RowLists::add(const RowProblem& problem) {
  if (!is_flat(problem)) {
    return false;
  }
  const RowConfig config = select::pick_row_list(problem);
  auto open = std::ranges::find_if(lists_, [&](const List& list) {
    return list.config.types == config.types && list.config.width == config.width &&
           list.arguments.count < capacity_;
  });
  if (open == lists_.end()) {
    const Launch launch = {
        .function = gpu_.function(row_list_kernel(problem.op, config, capacity_)),
        .threads = config.threads,
        .shared_bytes = RowConfig::shared_bytes};
    open = lists_.insert(open, {config, launch, {.settings = problem.settings}});
  }
  auto& list = open->arguments;
  auto& entry = list.entries[list.count++];
  for (int slot = 0; slot < max_row_operands; ++slot) {
    constexpr int own = RowList<long_row_list>::slots;
    (slot < own ? entry.data[slot] : list.shared[slot - own]) = problem.operands[slot].data;
  }
  entry.columns = problem.columns;
  entry.first_block = open->launch.clusters;
  const int tile = config.lanes * config.steps * config.width;
  open->launch.clusters += tile == 0 ? problem.rows : divide_up(problem.columns, tile);
  return true;
}

void RowLists::launch(tw_stream stream) const {
  for (const List& list : lists_) {
    gpu_.launch(stream, list.launch, &list.arguments);
  }
}

}  // namespace tw::gpu
