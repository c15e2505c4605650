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
  return problem.rows == 1 && std::ranges::all_of(problem.operands, is_contiguous);
}

}  // namespace

bool RowLists::add(const RowProblem& problem) {
  if (!is_flat(problem)) {
    return false;
  }
  const RowConfig config = select::pick_row_list(problem);
  auto open = std::ranges::find_if(lists_, [&](const List& list) {
    return list.config.types == config.types && list.config.width == config.width &&
           list.arguments.count < RowList::capacity;
  });
  if (open == lists_.end()) {
    const Launch launch = {.function = gpu_.function(row_list_kernel(problem.op, config)),
                           .threads = config.threads};
    open = lists_.insert(open, {config, launch, {.settings = problem.settings}});
  }
  RowList::Entry& entry = open->arguments.entries[open->arguments.count++];
  for (int slot = 0; slot < RowList::slots; ++slot) {
    entry.data[slot] = problem.operands[slot].data;
  }
  entry.columns = problem.columns;
  entry.first_block = open->launch.clusters;
  open->launch.clusters += divide_up(problem.columns, config.lanes * config.steps * config.width);
  return true;
}

void RowLists::launch(tw_stream stream) const {
  for (const List& list : lists_) {
    gpu_.launch(stream, list.launch, &list.arguments);
  }
}

}  // namespace tw::gpu
