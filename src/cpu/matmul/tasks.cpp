#include "cpu/matmul/tasks.h"

#include "cpu/matmul/block.h"
#include "cpu/matmul/packed.h"
#include "cpu/memory.h"
#include "cpu/threads.h"

namespace tw::cpu {
namespace {

// Unused bytes after each worker's scratch. A core's stride prefetcher runs a dozen panels past the
// end of its sums, and taking the next worker's cache lines from it would halve that one's speed.
constexpr int64_t worker_gap = 384 << 10;

// Takes the lowest digit off a number whose base there is `base`.
int64_t take_digit(int64_t& number, int64_t base) {
  if (base == 1) {
    return 0;
  }
  const int64_t digit = number % base;
  number /= base;
  return digit;
}

// One matrix of the batch.
Matmul member(const Matmul& problem, int64_t index) {
  Matmul one = problem;
  if (index == 0) {
    return one;
  }
  const int64_t inner = take_digit(index, problem.batch.inner);
  for (Matrix* view : {&one.a, &one.b, &one.epilogue.out, &one.epilogue.c, &one.epilogue.bias}) {
    const int64_t bytes = view->offset(index, inner, 0, 0) * info(view->dtype).size;
    view->data = static_cast<std::byte*>(view->data) + bytes;
  }
  return one;
}

template <class Sum>
void add_to(std::byte* total, const std::byte* part, int64_t count) {
  for (int64_t index = 0; index < count; ++index) {
    reinterpret_cast<Sum*>(total)[index] += reinterpret_cast<const Sum*>(part)[index];
  }
}

// The body of the parallel_for, with all that a worker needs held by value.
class Tasks {
 public:
  Tasks(const Plan& plan, const Matmul& problem)
      : plan_(plan),
        problem_(problem),
        matrices_(problem.batch.outer * problem.batch.inner),
        blocks_(matrices_ * plan.parts * plan.down * plan.across),
        run_length_(pieces_of(blocks_, int64_t{64} * plan.workers)),
        count_(run_length_ == 1 ? blocks_ : divide_up(blocks_, run_length_)),
        worker_bytes_(plan.rows_bytes + plan.panels_bytes + plan.sums_bytes +
                      (plan.workers > 1 ? worker_gap : 0)),
        part_bytes_(plan.parts > 1 ? problem.m * problem.n * word_bytes : 0),
        // The epilogue may read a vector past the last sum.
        scratch_(scratch_memory(plan.workers * worker_bytes_ +
                                matrices_ * plan.parts * part_bytes_ + cache_line)) {}

  [[nodiscard]] int64_t count() const { return count_; }

  void operator()(int64_t run, int worker) const {
    const int64_t end = smaller(blocks_, (run + 1) * run_length_);
    for (int64_t index = run * run_length_; index < end; ++index) {
      multiply_block(index, worker);
    }
  }

  void join_parts() const {
    const auto sums = static_cast<double>(matrices_ * plan_.parts * problem_.m * problem_.n);
    parallel_for(matrices_ * problem_.m, workers_for(sums / 4), [&](int64_t index, int /*worker*/) {
      join_row(index / problem_.m, index % problem_.m);
    });
  }

 private:
  [[nodiscard]] DType sum_type() const { return info(plan_.kernels.dtype).sum; }

  [[nodiscard]] Matrix part_sums(int64_t matrix, int64_t part) const {
    const int64_t start =
        plan_.workers * worker_bytes_ + (matrix * plan_.parts + part) * part_bytes_;
    return {scratch_ + start, sum_type(), problem_.n, 1};
  }

  void multiply_block(int64_t index, int worker) const {
    const int64_t column = take_digit(index, plan_.across) * plan_.nc;
    const int64_t row = take_digit(index, plan_.down) * plan_.mc;
    const int64_t part = take_digit(index, plan_.parts);
    const int64_t k = part * plan_.part_depth;
    Matmul one = member(problem_, index);
    if (plan_.parts > 1) {
      one.epilogue = {.out = part_sums(index, part), .c = {}, .bias = {}};
    }
    const Block block = {.a = one.a,
                         .b = one.b,
                         .packed = static_cast<const Packed*>(one.packed_b),
                         .epilogue = one.epilogue,
                         .row = row,
                         .column = column,
                         .k = k,
                         .rows = smaller(plan_.mc, one.m - row),
                         .columns = smaller(plan_.nc, one.n - column),
                         .depth = smaller(plan_.part_depth, one.k - k)};
    std::byte* own = scratch_ + worker * worker_bytes_;
    const Workspace workspace = {own, own + plan_.rows_bytes,
                                 own + plan_.rows_bytes + plan_.panels_bytes};
    (plan_.loop == Loop::dot ? multiply_dots : multiply_tiles)(plan_, block, workspace);
  }

  // Adds up one row's parts, always in the same order, and finishes it.
  void join_row(int64_t matrix, int64_t row) const {
    const auto add = sum_type() == DType::f32 ? add_to<float> : add_to<uint32_t>;
    std::byte* total = address_of(part_sums(matrix, 0), row, 0);
    for (int64_t part = 1; part < plan_.parts; ++part) {
      add(total, address_of(part_sums(matrix, part), row, 0), problem_.n);
    }
    plan_.kernels.finish(member(problem_, matrix).epilogue,
                         {{total, 0}, sum_type(), row, 0, 1, problem_.n});
  }

  const Plan plan_;
  const Matmul problem_;
  const int64_t matrices_;
  const int64_t blocks_;
  const int64_t
      run_length_;  // small blocks go out in runs: taking one would cost more than it does
  const int64_t count_;
  const int64_t worker_bytes_;
  const int64_t part_bytes_;  // of one matrix's sums over one part of K
  std::byte* const scratch_;
};

}  // namespace

void run_plan(const Plan& plan, const Matmul& problem) {
  const Tasks tasks(plan, problem);
  parallel_for(tasks.count(), plan.workers, tasks);
  if (plan.parts > 1) {
    tasks.join_parts();
  }
}

}  // namespace tw::cpu
