// Launches the row ops.
#include <algorithm>
#include <cmath>

#include "core/rows.h"
#include "gpu/gpu.h"
#include "gpu/row_kernels.h"
#include "gpu/row_lists.h"
#include "select/config_text.h"
#include "select/row_pick.h"

namespace tw::gpu {
namespace {

// Column sums want few strips: at most as many as the GPU runs at once. With short rows those are
// so many that adding them up would take longer than going through a strip.
int64_t strip_rows_for(Gpu& gpu, Launch launch, const RowProblem& problem, int teams) {
  if (problem.groups == 0) {
    return 1;
  }
  launch.clusters = 1;  // CUDA takes no empty grid
  const int64_t group_rows = problem.rows / problem.groups;
  const int64_t strips =
      std::min(int64_t{gpu.resident_clusters(launch)} * teams / problem.groups,
               static_cast<int64_t>(std::sqrt(256.0 * static_cast<double>(group_rows))));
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

// One launch for up to max_row_parts problems.
struct Plan {
  Launch launch;
  std::array<RowLaunch, max_row_parts> parts;

  Plan(Gpu& gpu, std::span<const RowProblem> problems) {
    std::array<RowConfig, max_row_parts> configs;
    std::ranges::transform(problems, configs.begin(), [&](const RowProblem& problem) {
      return select::pick_rows(problem, gpu.target());
    });
    launch = {
        .function = gpu.function(row_kernel(problems[0].op, {configs.data(), problems.size()})),
        .threads = configs[0].threads,
        .shared_bytes = RowConfig::shared_bytes};
    for (size_t index = 0; index < problems.size(); ++index) {
      const RowProblem& problem = problems[index];
      const RowConfig& config = configs.at(index);
      const int teams = config.threads / config.lanes;
      const RowTasks tasks = RowTasks::of(problem, strip_rows_for(gpu, launch, problem, teams),
                                          config.lanes * config.steps * config.width);
      parts.at(index) = {problem, tasks, divide_up(tasks.count, teams), {gpu.fault_word()}};
      launch.clusters += parts.at(index).blocks;
    }
  }
};

// Gets every kernel before the first launch, so that a failure leaves no tensor a step ahead.
void launch_many(Gpu& gpu, tw_stream stream, std::span<const RowProblem> problems) {
  RowLists lists(gpu, problems.size());
  std::vector<Plan> others;
  for (const RowProblem& problem : problems) {
    if (!lists.add(problem)) {
      others.emplace_back(gpu, std::span(&problem, 1));
    }
  }
  lists.launch(stream);
  for (const Plan& plan : others) {
    gpu.launch(stream, plan.launch, plan.parts.data());
  }
}

}  // namespace

const char* Gpu::rows(const Context& context, std::span<const RowProblem> problems) {
  report_fault();
  select::parse_loop(context.kernel, target());
  if (const auto bytes = totals_bytes(problems)) {
    const Scratch totals(*this, context, *bytes);
    launch_many(*this, context.stream, with_totals(problems, totals.data()));
  } else if (problems[0].op == RowOp::adamw) {
    launch_many(*this, context.stream, problems);
  } else if (Plan plan(*this, problems); problems[0].groups > 0) {
    launch_with_sums(*this, context, plan.launch, plan.parts[0]);
  } else {
    launch(context.stream, plan.launch, plan.parts.data());
  }
  return "portable rows";
}

}  // namespace tw::gpu
