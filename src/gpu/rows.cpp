// Launches the row ops.
#include "core/rows.h"

#include "gpu/gpu.h"
#include "gpu/row_kernels.h"
#include "select/config_text.h"
#include "select/row_pick.h"

namespace tw::gpu {
namespace {

using Parts = std::array<RowLaunch, max_row_parts>;

// Column sums want few strips: as many as the GPU runs at once.
int64_t strip_rows_for(Gpu& gpu, const Launch& launch, const RowProblem& problem, int teams) {
  if (problem.groups == 0) {
    return 1;
  }
  const int64_t strips = int64_t{gpu.resident_clusters(launch)} * teams / problem.groups;
  const int64_t group_rows = problem.rows / problem.groups;
  return std::max<int64_t>(divide_up(group_rows, std::max<int64_t>(strips, 1)), 1);
}

// Runs a launch that leaves a sum for each strip in scratch memory, and then adds those up.
void launch_with_sums(Gpu& gpu, const Context& context, const Launch& launch, RowLaunch& part) {
  RowProblem& problem = part.problem;
  const int64_t tiles = divide_up(problem.columns, AddStripsArguments::tile_columns);
  Launch adding = {.function = gpu.function(add_strips_kernel()),
                   .threads = AddStripsArguments::threads,
                   .shared_bytes = AddStripsArguments::threads * sizeof(float)};
  const int64_t floats = int64_t{part.tasks.strips} * problem.columns;
  const auto is_wanted = [](const ColumnSum& sum) { return sum.groups > 0; };
  const Scratch scratch(gpu, context,
                        std::ranges::count_if(problem.sums, is_wanted) * floats * sizeof(float));
  AddStripsArguments arguments = {.sums = {},
                                  .columns = problem.columns,
                                  .strips = part.tasks.strips,
                                  .tiles = Divisor::of(tiles)};
  int count = 0;
  for (ColumnSum& sum : problem.sums) {
    if (is_wanted(sum)) {
      sum.partials = reinterpret_cast<float*>(scratch.data()) + count * floats;
      arguments.sums[count++] = sum;
      adding.clusters += sum.groups * tiles;
    }
  }
  if (launch.clusters > 0) {
    gpu.launch(context.stream, launch, &part);
  }
  gpu.launch(context.stream, adding, &arguments);
}

}  // namespace

KernelSource row_kernel(RowOp op, std::span<const RowConfig> configs) {
  std::string type = fmt::format("portable::RowKernel<rows::{}", info(op).source_name);
  for (const RowConfig& config : configs) {
    fmt::format_to(std::back_inserter(type),
                   ", RowConfig{{.threads = {}, .lanes = {}, .width = {}, .steps = {}, .axes = {}, "
                   ".variant = {}, .types = {:#x}, .sums = {}}}",
                   config.threads, config.lanes, config.width, config.steps, config.axes,
                   config.variant, config.types, config.sums);
  }
  return {std::string("tw_") + info(op).name, "portable/rows/kernel.h", type + ">"};
}

KernelSource add_strips_kernel() {
  return {"tw_add_strips", "portable/rows/add_strips.h", "portable::AddStrips"};
}

const char* Gpu::rows(const Context& context, std::span<const RowProblem> problems) {
  report_fault();
  select::parse_loop(context.kernel, target());
  const std::vector<RowConfig> configs = select::pick_rows(problems, target());
  Launch rows_launch = {.function = function(row_kernel(problems[0].op, configs)),
                        .threads = configs[0].threads,
                        .shared_bytes = RowConfig::shared_bytes};
  Parts parts;
  for (size_t index = 0; index < problems.size(); ++index) {
    const RowProblem& problem = problems[index];
    const RowConfig& config = configs[index];
    const int teams = config.threads / config.lanes;
    const RowTasks tasks = RowTasks::of(problem, strip_rows_for(*this, rows_launch, problem, teams),
                                        config.lanes * config.steps * config.width);
    parts.at(index) = {problem, tasks, divide_up(tasks.count, teams), {fault_word()}};
    rows_launch.clusters += parts.at(index).blocks;
  }
  if (problems[0].groups > 0) {
    launch_with_sums(*this, context, rows_launch, parts[0]);
  } else {
    launch(context.stream, rows_launch, parts.data());
  }
  return configs[0].steps > 0 ? "portable rows" : "portable streamed rows";
}

}  // namespace tw::gpu
