#include "cpu/rows/rows.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <vector>

#include "core/fault.h"
#include "core/rows.h"
#include "cpu/families.h"
#include "cpu/memory.h"
#include "cpu/rows/ports.h"
#include "cpu/threads.h"

namespace tw::cpu {
namespace {

constexpr double cycles_per_element = 0.5;

int64_t elements_of(const RowProblem& problem) {
  return int64_t{problem.rows} * problem.columns;
}

bool quantizes(const RowProblem& problem) {
  return problem.op == RowOp::quantize || problem.op == RowOp::norm_quantize;
}

// Whether a vector at a time beats the general loop, whose runs have four, whose ends take a call,
// and whose prefetches are wasted on what a cache holds. Each limit is where that catches up.
[[maybe_unused]] bool suits_short_runs(const RowProblem& problem, int lanes) {
  const int run = 4 * lanes;
  if (problem.columns < (quantizes(problem) ? run : 4 * run)) {
    return true;
  }
  const bool has_ends = problem.columns % run != 0 && problem.columns < 32 * run;
  const bool is_cached = problem.operands[0].dtype == DType::f32 && problem.columns <= 256 * run &&
                         elements_of(problem) < 4 << 20;
  return !problem.is_elementwise && !quantizes(problem) && (has_ends || is_cached);
}

// The loop that is made for such rows, if any.
RowLoop special_loop_for([[maybe_unused]] const Kernels& kernels, const RowProblem& problem) {
  const DType dtype = problem.operands[0].dtype;
  const auto is_plain = [&](const RowOperand& operand) {
    return operand.dtype == no_type || operand.is_scalar ||
           ((operand.dtype == dtype || quantizes(problem)) && operand.column_stride == 1);
  };
  if (!std::ranges::all_of(problem.operands, is_plain)) {
    return nullptr;
  }
#ifdef TW_AVX512
  if (kernels.goes_by("avx512 bf16") && dtype == DType::bf16 && problem.columns >= 64) {
    return avx512_bf16_row_loop(problem.op);
  }
  if (kernels.family() == "avx512" && suits_short_runs(problem, kernels.sizes.lanes)) {
    return avx512_short_row_loop(problem.op, dtype);
  }
#endif
#ifdef TW_X86_64
  if (kernels.family() == "avx2" && suits_short_runs(problem, kernels.sizes.lanes)) {
    return avx2_short_row_loop(problem.op, dtype);
  }
#endif
  return nullptr;
}

RowLoop loop_for(const Kernels& kernels, const RowProblem& problem) {
  if (const RowLoop loop = special_loop_for(kernels, problem)) {
    return loop;
  }
  const auto op = static_cast<size_t>(problem.op);
#ifdef TW_AVX512
  if (kernels.family() == "avx512") {
    return avx512_row_loops()[op];
  }
#endif
#ifdef TW_X86_64
  if (kernels.family() == "avx2") {
    return avx2_row_loops()[op];
  }
#endif
  // On Arm these are NEON code, which the compiler may assume.
  return portable_row_loops()[op];
}

// The strips follow from the shape alone, so column sums do not depend on the number of threads.
// `elements` is how many the whole call has.
RowTasks tasks_for(const RowProblem& problem, int64_t elements) {
  // A task starts with nothing fetched, so it is as long as leaves enough of them to share out.
  const int64_t task_elements = std::clamp<int64_t>(elements >> 21, 1, 8) << 15;
  const int64_t rows = std::max(problem.rows, 1);
  int64_t strip_rows = divide_up(task_elements, std::max(problem.columns, 1));
  if (problem.groups == 0) {
    const auto strips = static_cast<uint64_t>(divide_up(rows, strip_rows));
    strip_rows = divide_up<int64_t>(rows, std::bit_ceil(strips));  // which threads share evenly
  } else {
    strip_rows = std::max({strip_rows, std::clamp<int64_t>(rows / 16, 8, 32), rows / 256});
    // In f32, the rounding errors of a longer row of additions would show.
    strip_rows =
        problem.operands[0].dtype == DType::f32 ? std::min<int64_t>(strip_rows, 64) : strip_rows;
  }
  return RowTasks::of(problem, strip_rows, task_elements);
}

// Adds up each group's strips, and rounds the totals into the output.
void add_strips(const Kernels& kernels, const RowProblem& problem, const ColumnSum& sum,
                int64_t strips, int workers) {
  const int64_t columns = problem.columns;
  const int64_t pitch = strip_pitch(problem);
  constexpr int64_t tile = 1024;
  const int64_t tiles = divide_up(columns, tile);
  const int64_t group_strips = strips / sum.groups;
  parallel_for(sum.groups * tiles, workers, [&](int64_t index, int /*worker*/) {
    const int64_t group = index / tiles;
    const int64_t first = index % tiles * tile;
    const int64_t count = std::min(tile, columns - first);
    std::array<double, tile> totals;
    std::fill_n(totals.begin(), count, 0);
    for (int64_t strip = group * group_strips; strip < (group + 1) * group_strips; ++strip) {
      const float* partials = sum.partials + strip * pitch + first;
      std::transform(partials, partials + count, totals.begin(), totals.begin(), std::plus());
    }
    std::array<float, tile> rounded;
    std::copy_n(totals.begin(), count, rounded.begin());
    kernels.finish(
        {.out = {sum.data, sum.dtype, columns, 1}, .c = {}, .bias = {}},
        {{std::as_bytes(std::span(rounded)).data(), 0}, DType::f32, group, first, 1, count});
  });
}

void run_task(RowLoop loop, const RowProblem& problem, const RowTask& task,
              std::atomic<uint64_t>& fault) {
  uint64_t found = 0;
  loop(problem, task, {&found});
  if (found != 0) {
    fault = found;
  }
}

// The threads meet once, however many problems there are. None has column sums.
void run_many(const Kernels& kernels, std::span<const RowProblem> problems,
              std::atomic<uint64_t>& fault) {
  struct Part {
    RowLoop loop;
    RowTasks tasks;
    int64_t end;  // of its tasks, among all
  };
  std::vector<Part> parts;
  parts.reserve(problems.size());
  int64_t count = 0;
  int64_t elements = 0;
  for (const RowProblem& problem : problems) {
    elements += elements_of(problem);
  }
  for (const RowProblem& problem : problems) {
    const RowTasks tasks = tasks_for(problem, elements);
    count += tasks.count;
    parts.push_back({loop_for(kernels, problem), tasks, count});
  }
  parallel_for(count, workers_for(cycles_per_element * static_cast<double>(elements)),
               [&](int64_t index, int /*worker*/) {
                 const auto part = std::ranges::upper_bound(parts, index, {}, &Part::end);
                 const RowProblem& problem = problems[part - parts.begin()];
                 const int64_t first = part->end - part->tasks.count;
                 run_task(part->loop, problem, part->tasks.task(index - first, problem.columns),
                          fault);
               });
}

void run(const Kernels& kernels, RowProblem problem, std::atomic<uint64_t>& fault) {
  const RowLoop loop = loop_for(kernels, problem);
  const RowTasks tasks = tasks_for(problem, elements_of(problem));
  const int workers = workers_for(cycles_per_element * problem.rows * problem.columns);
  std::array<Memory, max_column_sums> partials;
  for (int sum = 0; sum < max_column_sums; ++sum) {
    if (problem.sums[sum].groups > 0) {
      partials.at(sum) = allocate_memory(sizeof(float) * tasks.strips * strip_pitch(problem));
      problem.sums[sum].partials = reinterpret_cast<float*>(partials.at(sum).get());
    }
  }
  parallel_for(tasks.count, workers, [&, loop, tasks](int64_t index, int /*worker*/) {
    run_task(loop, problem, tasks.task(index, problem.columns), fault);
  });
  for (const ColumnSum& sum : problem.sums) {
    if (sum.groups > 0) {
      add_strips(*find_kernels(DType::f32, kernels.family()), problem, sum, tasks.strips, workers);
    }
  }
}

}  // namespace

const char* run_rows(const Context& context, std::span<const RowProblem> problems) {
  const RowProblem& first = problems[0];
  const Kernels& kernels = Request(context.kernel, {}).kernels_for(first.operands[0].dtype);
  std::atomic<uint64_t> fault = 0;
  if (const auto bytes = totals_bytes(problems)) {
    const Memory totals = allocate_memory(*bytes);
    const std::vector<RowProblem> placed = with_totals(problems, totals.get());
    run_many(kernels, std::span(placed).first(placed.size() - 1), fault);
    run(kernels, placed.back(), fault);
  } else if (problems.size() > 1) {
    run_many(kernels, problems, fault);
  } else {
    run(kernels, first, fault);
  }
  if (fault != 0) {
    fail_with_fault(static_cast<Fault>(static_cast<int32_t>(fault)), static_cast<int>(fault >> 32));
  }
  return full_name(kernels, "rows");
}

}  // namespace tw::cpu
