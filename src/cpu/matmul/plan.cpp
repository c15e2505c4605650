#include "cpu/matmul/plan.h"

#include <algorithm>
#include <limits>

#include "core/dtype.h"
#include "core/error.h"
#include "cpu/threads.h"

namespace tw::cpu {
namespace {

// The error of an f32 sum grows with the root of the number of terms that are added in a row.
constexpr int64_t max_chain = 256;

// A K of twice this many words is cut into parts, if the parts' sums fit in the given memory.
constexpr int64_t min_part_words = 4096;
constexpr int64_t max_parts = 256;
constexpr double max_part_sums = 1 << 21;

constexpr int64_t max_sums = 1 << 19;  // that a task keeps between blocks of K

bool has_columns_along_k(const Matmul& problem) {
  return problem.packed_b == nullptr && (problem.b.row_stride == 1 || problem.k <= 1);
}

// The route for a problem whose rows are few, and whose time therefore goes into reading B.
Route route_few_rows(const Kernels& kernels, const Matmul& problem) {
  const int64_t words = kernels.words_in(problem.k);
  const int64_t lanes = kernels.sizes.lanes;
  if (!has_columns_along_k(problem)) {
    return {Loop::stream, false};
  }
  if (problem.m <= lanes / 2 && words >= lanes * problem.m) {
    return {Loop::dot, false};
  }
  // Transposed, the large operand needs no packing, but the few rows are padded to whole vectors.
  if (kernels.padded(problem.m) - problem.m <= lanes / 2) {
    return {Loop::tiled, true};
  }
  return {Loop::stream, false};
}

Route best_route(const Kernels& kernels, const Matmul& problem) {
  const Matrix& out = problem.epilogue.out;
  if (problem.packed_b != nullptr) {
    return {problem.m <= max_chunk_rows ? Loop::stream : Loop::tiled, false};
  }
  const int64_t few = std::min(problem.m, problem.n);
  const int64_t many = std::max(problem.m, problem.n);
  const int64_t words = kernels.words_in(problem.k);
  const bool is_thin = few <= max_chunk_rows && words >= 2 * few && words >= kernels.sizes.lanes &&
                       (many >= 4 * few || few <= max_dot_rows);
  if (!is_thin) {
    return {Loop::tiled, out.column_stride != 1 && out.row_stride == 1};
  }
  if (problem.m <= problem.n) {
    return route_few_rows(kernels, problem);
  }
  const Route route = route_few_rows(kernels, problem.transposed());
  return {route.loop, !route.is_transposed};
}

// The size of the fewest equal pieces that are no larger than `limit`, in whole units.
int64_t even_piece(int64_t count, int64_t limit, int64_t unit) {
  return count <= limit ? count : round_up(divide_up(count, divide_up(count, limit)), unit);
}

// A long K with a small output has too few blocks for the threads, and too long a row of additions.
void cut_into_parts(Plan& plan, const Matmul& problem, double outputs) {
  const int64_t words = plan.kernels.words_in(problem.k);
  plan.part_depth = problem.k;
  if (words >= 2 * min_part_words && 2 * outputs <= max_part_sums) {
    const int64_t parts = std::min(
        {words / min_part_words, max_parts, static_cast<int64_t>(max_part_sums / outputs)});
    plan.part_depth = round_up(divide_up(words, parts), max_chain) * plan.kernels.group;
    plan.parts = divide_up(problem.k, plan.part_depth);
  }
}

// Sets the sizes that suit the caches. mc and nc are upper limits here.
void size_blocks(Plan& plan, const Matmul& problem) {
  const BlockSizes& sizes = plan.kernels.sizes;
  const int64_t words = std::max<int64_t>(plan.kernels.words_in(plan.part_depth), 1);
  const int64_t cached_words = int64_t{sizes.kc} * sizes.nc;
  switch (plan.loop) {
    case Loop::dot:
      plan.kc = plan.chain = even_piece(words, max_chain * sizes.lanes, sizes.lanes);
      plan.mc = plan.chunk_rows = 2 * max_dot_rows;
      plan.nc = 4096;
      break;
    case Loop::stream: {
      // Row-major B is read in strips of a few long rows; otherwise a panel's piece fits in L1.
      const bool is_row_major = problem.packed_b == nullptr && problem.b.column_stride == 1;
      plan.kc = plan.chain = std::min<int64_t>(words, is_row_major ? 32 : 128);
      plan.mc = plan.chunk_rows = max_chunk_rows;
      plan.nc = 1024;
      break;
    }
    case Loop::tiled: {
      plan.chain = even_piece(words, max_chain, sizes.lanes);
      // A narrow B leaves room for more of K, and then A is read in longer runs.
      const int64_t limit = problem.n <= sizes.nr ? 4 * sizes.kc : sizes.kc + sizes.kc / 4;
      plan.kc = words <= limit ? words : limit / plan.chain * plan.chain;
      plan.chunk_rows = problem.n <= sizes.nr && plan.kc > sizes.kc ? 24 : 48;
      plan.nc = problem.n <= sizes.nr
                    ? sizes.nr
                    : std::clamp<int64_t>(cached_words / plan.kc / sizes.nr, 1, 32) * sizes.nr;
      plan.mc =
          words <= limit ? 4096 : std::min<int64_t>(4096, max_sums / std::min(plan.nc, problem.n));
      break;
    }
  }
}

// Cuts a matrix into blocks within the plan's limits, so that the last worker finishes soonest.
void share_out(Plan& plan, const Matmul& problem, int64_t copies) {
  const int64_t nr = plan.kernels.sizes.nr;
  const int64_t least_down = pieces_of(problem.m, plan.mc);
  const int64_t least_across = pieces_of(problem.n, plan.nc);
  if (plan.workers == 1 && least_down == 1 && least_across == 1) {
    plan.mc = problem.m;
    plan.nc = pieces_of(problem.n, nr) * nr;
    return;
  }
  // Fetching and packing a block's B costs as much as this many more rows, and its A as columns.
  constexpr double extra_rows = 24;
  constexpr double extra_columns = 6;
  const int64_t panels = divide_up(problem.n, nr);
  double best = std::numeric_limits<double>::infinity();
  for (int64_t across = least_across; across <= std::min(panels, least_across + plan.workers - 1);
       ++across) {
    const int64_t nc = divide_up(panels, across) * nr;
    const int64_t stacks = divide_up(problem.n, nc) * copies;
    const int64_t fewest_rounds = divide_up(stacks * least_down, plan.workers);
    for (int64_t rounds = fewest_rounds; rounds < fewest_rounds + 4; ++rounds) {
      const int64_t down = std::max(least_down, rounds * plan.workers / stacks);
      const int64_t mc = divide_up(problem.m, down);
      const double time = static_cast<double>(rounds) * (static_cast<double>(mc) + extra_rows) *
                          (static_cast<double>(std::min(nc, problem.n)) + extra_columns);
      if (time < best) {
        best = time;
        plan.mc = mc;
        plan.nc = nc;
      }
    }
  }
  plan.down = divide_up(problem.m, plan.mc);
  plan.across = divide_up(problem.n, plan.nc);
}

void size_scratch(Plan& plan) {
  const int64_t nr = plan.kernels.sizes.nr;
  const int64_t chunk_rows = std::min(plan.chunk_rows, plan.mc);
  const bool keeps_panels = plan.mc > plan.chunk_rows;
  const bool keeps_sums =
      plan.loop == Loop::dot || plan.kernels.words_in(plan.part_depth) > plan.kc;
  const int64_t panel_words = plan.loop == Loop::dot ? 0 : plan.kc * (keeps_panels ? plan.nc : nr);
  plan.rows_bytes = chunk_rows * plan.row_bytes();
  plan.panels_bytes = round_up(panel_words * word_bytes, cache_line);
  plan.sums_bytes =
      round_up((keeps_sums ? plan.mc * plan.nc : chunk_rows * nr) * word_bytes, cache_line);
}

}  // namespace

Route choose_route(const Kernels& kernels, const Matmul& problem, std::optional<Loop> wanted) {
  const Route best = best_route(kernels, problem);
  if (!wanted || *wanted == best.loop) {
    return best;
  }
  if (*wanted == Loop::dot && !has_columns_along_k(problem)) {
    fail(TW_ERROR_ARGUMENT,
         "context.kernel asks for the dot loop; expected an unpacked b that is contiguous along K");
  }
  return {*wanted, false};
}

Plan make_plan(const Kernels& kernels, const Matmul& problem, Loop loop) {
  const int64_t matrices = problem.batch.outer * problem.batch.inner;
  const auto m = static_cast<double>(problem.m);
  const auto n = static_cast<double>(problem.n);
  const auto words = static_cast<double>(kernels.words_in(problem.k));
  // Two multiply-adds in a cycle, and a few cycles for each vector that is read or written.
  const auto vectors = static_cast<double>(kernels.vectors_in(problem.n));
  const double moved_words = (m + n) * words + m * n;
  const double cycles = 200 + m * vectors * words / 2 + moved_words / 8;

  Plan plan = {.kernels = kernels, .loop = loop};
  plan.workers = workers_for(cycles * static_cast<double>(matrices));
  plan.prefetches = (m + n) * words > 1 << 16;
  cut_into_parts(plan, problem, static_cast<double>(matrices) * m * n);
  size_blocks(plan, problem);
  share_out(plan, problem, matrices * plan.parts);
  size_scratch(plan);
  return plan;
}

}  // namespace tw::cpu
