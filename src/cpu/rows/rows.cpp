#include "cpu/rows/rows.h"

#include <algorithm>
#include <atomic>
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

// The loop that is made for such rows, if any. Each limit is where the next loop catches up.
RowLoop special_loop_for([[maybe_unused]] const Kernels& kernels, const RowProblem& problem) {
  const DType dtype = problem.operands[0].dtype;
  const auto is_plain = [&](const RowOperand& operand) {
    return operand.dtype == no_type || operand.is_scalar ||
           (operand.dtype == dtype && operand.column_stride == 1);
  };
  if (!std::ranges::all_of(problem.operands, is_plain)) {
    return nullptr;
  }
#ifdef TW_AVX512
  const bool is_bf16 = kernels.goes_by("avx512 bf16") && dtype == DType::bf16;
  if (kernels.family() == "avx512" && problem.columns < (is_bf16 ? 64 : 256)) {
    return avx512_short_row_loop(problem.op, dtype);
  }
  if (is_bf16) {
    return avx512_bf16_row_loop(problem.op);
  }
#endif
#ifdef TW_X86_64
  if (kernels.family() == "avx2" && problem.columns < 128) {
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

int64_t elements_of(const RowProblem& problem) {
  return int64_t{problem.rows} * problem.columns;
}

// The strips follow from the shape alone, so column sums do not depend on the number of threads.
// `elements` is how many the whole call has.
RowTasks tasks_for(const RowProblem& problem, int64_t elements) {
  // A task starts with nothing fetched, so it is as long as leaves enough of them to share out.
  const int64_t task_elements = std::clamp<int64_t>(elements >> 21, 1, 8) << 15;
  int64_t strip_rows = divide_up(task_elements, std::max(problem.columns, 1));
  if (problem.groups > 0) {
    strip_rows =
        std::max<int64_t>({strip_rows, std::clamp(problem.rows / 16, 8, 32), problem.rows / 256});
  }
  return RowTasks::of(problem, strip_rows, task_elements);
}

// Adds up each group's strips, and rounds the totals into the output.
void add_strips(const RowProblem& problem, const ColumnSum& sum, int64_t strips, int workers) {
  const int64_t columns = problem.columns;
  const int64_t pitch = strip_pitch(problem);
  constexpr int64_t tile = 1024;
  const int64_t tiles = divide_up(columns, tile);
  const int64_t group_strips = strips / sum.groups;
  parallel_for(sum.groups * tiles, workers, [=](int64_t index, int /*worker*/) {
    const int64_t group = index / tiles;
    const int64_t first = index % tiles * tile;
    const int64_t count = std::min(tile, columns - first);
    std::array<float, tile> totals = {};
    for (int64_t strip = group * group_strips; strip < (group + 1) * group_strips; ++strip) {
      const float* partials = sum.partials + strip * pitch + first;
      std::transform(partials, partials + count, totals.begin(), totals.begin(), std::plus());
    }
    with_type(sum.dtype, [&]<class T>(T) {
      T* to = static_cast<T*>(sum.data) + group * columns + first;
      std::transform(totals.begin(), totals.begin() + count, to, narrow<T, float>);
    });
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

void run(RowLoop loop, RowProblem problem, std::atomic<uint64_t>& fault) {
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
      add_strips(problem, sum, tasks.strips, workers);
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
    run(loop_for(kernels, placed.back()), placed.back(), fault);
  } else if (problems.size() > 1) {
    run_many(kernels, problems, fault);
  } else {
    run(loop_for(kernels, first), first, fault);
  }
  if (fault != 0) {
    fail_with_fault(static_cast<Fault>(static_cast<int32_t>(fault)), static_cast<int>(fault >> 32));
  }
  return full_name(kernels, "rows");
}

}  // namespace tw::cpu
