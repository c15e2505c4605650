#include "cpu/matmul/plan.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "cpu/threads.h"

namespace tw::cpu {
namespace {

// The error of a sum grows with the root of the number of terms that are added in a row. This keeps
// f32 level with PyTorch's. The other types' own rounding hides a longer chain's.
constexpr int64_t max_f32_chain = 192;
constexpr int64_t max_narrow_f32_chain = 64;  // it errs less on a few columns and a short K
constexpr int64_t max_chain = 512;
constexpr int64_t max_strips = 64;  // likewise, for the strips below

// A K of twice this many words is cut into parts, if the parts' sums fit in the given memory.
constexpr int64_t min_part_words = 4096;
constexpr int64_t max_parts = 256;
constexpr double max_part_sums = 1 << 21;

constexpr int64_t max_sums = 1 << 19;  // that a task keeps between blocks of K

// Operands up to this size are taken to be in the cache already.
constexpr int64_t cached_words = 1 << 16;

// A tile that sums this many words takes long enough to hide the last one's epilogue.
constexpr int64_t min_hiding_words = 96;

// Up to this K, a large output is harder for the hardware to fetch than the operands are.
constexpr int64_t max_output_bound_words = 128;

constexpr int64_t max_block_rows = 4096;
constexpr int64_t max_block_columns = 2048;

// Memory gives a row-major B fastest in strips of a few long rows. But the sums are read and
// written for each strip, so more rows of A call for a deeper one, and in the end for panels
// instead.
constexpr int64_t max_strip_rows = 24;

constexpr int64_t stream_words = 128;  // of a panel, which then fits in L1

// So few rows are one tile, whose arithmetic takes less time than a prefetch for each line of B.
constexpr int64_t max_light_rows = 4;

// And B may be in the last cache. If it is not, deep strips lose nothing by having no prefetches.
bool is_light(const Matmul& problem) {
  constexpr int64_t max_bytes = 8 << 20;
  return problem.m <= max_light_rows &&
         problem.n * problem.k <= max_bytes / info(problem.b.dtype).size;
}

// Short rows leave room for a deeper strip.
int64_t strip_words(const Matmul& problem) {
  constexpr int64_t strip_size = 1 << 14;
  const auto fitting = static_cast<int64_t>(std::bit_floor<uint64_t>(strip_size / problem.n));
  const int64_t least = is_light(problem) ? 32 : (problem.m <= max_light_rows ? 8 : 16);
  return std::clamp(fitting, least, stream_words);
}

// The size of the fewest equal pieces that are no larger than `limit`, in whole units.
int64_t even_piece(int64_t count, int64_t limit, int64_t unit) {
  return count <= limit ? count : round_up(divide_up(count, divide_up(count, limit)), unit);
}

// A long K with a small output has too few blocks for the threads, and too long a row of additions.
// So has a shorter K when it is added up strip by strip.
void cut_into_parts(Plan& plan, const Matmul& problem, double outputs) {
  const int64_t words = plan.kernels.words_in(problem.k);
  int64_t parts = words / min_part_words;
  if (plan.reads_strips) {
    // The square of the error goes with strips / parts^2.
    for (parts = 1; parts * parts * max_strips * strip_words(problem) < words;) {
      parts *= 2;
    }
  }
  plan.part_depth = problem.k;
  if (parts > 1 && 2 * outputs <= max_part_sums) {
    parts = std::min({parts, max_parts, static_cast<int64_t>(max_part_sums / outputs)});
    plan.part_depth =
        round_up(divide_up(words, parts), plan.kernels.sizes.lanes) * plan.kernels.group;
    plan.parts = divide_up(problem.k, plan.part_depth);
  }
}

// A row-major B that fits in L2 is better left where it is, since a packed copy would crowd it out.
// But a narrow or shallow panel is packed to stay in L1, and long rows would each take a page.
bool suits_reading_in_place(const Kernels& kernels, const Matmul& problem) {
  constexpr int64_t max_row_words = 512;
  constexpr int64_t min_panel_words = 1 << 13;
  const Matrix& b = problem.b;
  return kernels.dtype == DType::f32 && problem.packed_b == nullptr && b.column_stride == 1 &&
         kernels.sizes.nr * word_bytes >= 4 * cache_line &&
         kernels.sizes.nr * problem.k >= min_panel_words && b.row_stride >= problem.n &&
         b.row_stride <= max_row_words && b.row_stride * problem.k <= 4 * cached_words;
}

// Each of these sets the sizes that suit the caches. mc and nc are upper limits so far.

// The packed rows stay in L1 while B streams past them.
void size_dots(Plan& plan, int64_t words) {
  plan.kc = plan.chain = even_piece(words, 2048, plan.kernels.sizes.lanes);
  plan.mc = plan.chunk_rows = max_dot_rows;
  plan.nc = 4096;
}

// A piece of a panel stays in L1 for all the rows, and the sums in L2.
void size_stream(Plan& plan, const Matmul& problem, int64_t words) {
  plan.kc = plan.chain =
      std::min<int64_t>(words, plan.reads_strips ? strip_words(problem) : stream_words);
  plan.mc = plan.chunk_rows = max_stream_rows;
  plan.nc = plan.reads_strips ? 2048 : 1024;
}

// A block of B stays in L2 for all the rows. A narrow one has room for more of K, and then A is
// read in longer runs.
void size_tiles(Plan& plan, const Matmul& problem, int64_t words) {
  const BlockSizes& sizes = plan.kernels.sizes;
  const int64_t block_words = int64_t{sizes.kc} * sizes.nc;
  const int64_t max_kc = problem.n <= sizes.nr ? block_words / plan.kernels.padded(problem.n)
                                               : sizes.kc + sizes.kc / 4;
  const int64_t f32_chain =
      problem.n <= sizes.lanes && words <= max_chain ? max_narrow_f32_chain : max_f32_chain;
  const int64_t longest_chain = plan.kernels.dtype == DType::f32 ? f32_chain : max_chain;
  plan.chain = even_piece(words, std::min<int64_t>(longest_chain, sizes.kc), sizes.lanes);
  plan.kc = words <= max_kc ? words : max_kc / plan.chain * plan.chain;

  plan.nc = max_block_columns;
  if (problem.n * plan.kc > block_words) {
    plan.nc = std::clamp<int64_t>(block_words / plan.kc / sizes.nr * sizes.nr, sizes.nr, plan.nc);
  }
  plan.mc = max_block_rows;
  if (words > plan.kc) {
    plan.mc = std::min(plan.mc, max_sums / std::min(plan.nc, problem.n));
  }
  // Two chunks share the rest of L2. Their heights are whole numbers of tiles.
  plan.chunk_rows = 48;
  if (plan.kc > 2 * sizes.kc) {
    plan.chunk_rows = plan.kc > 4 * sizes.kc ? 8 : 24;
  }
}

void size_blocks(Plan& plan, const Matmul& problem) {
  const int64_t words = std::max<int64_t>(plan.kernels.words_in(plan.part_depth), 1);
  switch (plan.loop) {
    case Loop::dot:
      return size_dots(plan, words);
    case Loop::stream:
      return size_stream(plan, problem, words);
    case Loop::tiled:
      return size_tiles(plan, problem, words);
  }
}

// Estimates when the last worker is done, if each takes `rounds` blocks of mc by nc.
double time_to_finish(const Plan& plan, const Matmul& problem, int64_t mc, int64_t nc,
                      int64_t rounds) {
  // Getting a block's B costs as much as this many more rows: more if it is to be transposed, and
  // most if it is not in the cache. Its A, and the cache lines of output that it contends for with
  // its neighbours, cost as much as that many more columns.
  const int64_t words = std::max<int64_t>(plan.kernels.words_in(plan.part_depth), 1);
  const double cached_rows = problem.b.row_stride == 1 ? 16 : 6;
  const double extra_rows = problem.n * words <= 4 * cached_words ? cached_rows : 24;
  const double extra_columns = 6 + 1500 / static_cast<double>(words);

  // The last block across is narrower. Given several rounds, workers mostly even that out.
  const auto widest = static_cast<double>(std::min(nc, problem.n));
  const double mean =
      static_cast<double>(problem.n) / static_cast<double>(divide_up(problem.n, nc));
  const double columns = static_cast<double>(rounds) * (mean + extra_columns) +
                         (widest - mean) * (rounds == 1 ? 1 : 0.5);
  return (static_cast<double>(mc) + extra_rows) * columns;
}

// Cuts each of `copies` matrices into blocks within the plan's limits, so as to finish soonest.
void share_out(Plan& plan, const Matmul& problem, int64_t copies) {
  const int64_t nr = plan.kernels.sizes.nr;
  const int64_t panels = pieces_of(problem.n, nr);
  const int64_t least_down = pieces_of(problem.m, plan.mc);
  const int64_t least_across = pieces_of(problem.n, plan.nc);
  if (plan.workers == 1 && least_down == 1 && least_across == 1) {
    plan.mc = problem.m;
    plan.nc = panels * nr;
    return;
  }
  const int64_t most_across = std::min(panels, least_across + 2 * plan.workers);
  double best = std::numeric_limits<double>::infinity();
  for (int64_t across = least_across; across <= most_across; ++across) {
    const int64_t nc = divide_up(panels, across) * nr;
    const int64_t stacks = divide_up(problem.n, nc) * copies;
    const int64_t fewest_rounds = divide_up(stacks * least_down, plan.workers);
    for (int64_t rounds = fewest_rounds; rounds < fewest_rounds + 4; ++rounds) {
      const int64_t mc = divide_up(problem.m, rounds * plan.workers / stacks);
      if (const double time = time_to_finish(plan, problem, mc, nc, rounds); time < best) {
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

Plan make_plan(const Kernels& kernels, const Matmul& problem, Loop loop) {
  const int64_t matrices = problem.batch.outer * problem.batch.inner;
  const auto m = static_cast<double>(problem.m);
  const auto n = static_cast<double>(problem.n);
  const auto words = static_cast<double>(kernels.words_in(problem.k));
  // Two multiply-adds in a cycle, and a few cycles for each vector that is read or written.
  const auto vectors = static_cast<double>(kernels.vectors_in(problem.n));
  const double moved_words = (m + n) * words + m * n;
  const double cycles = 200 + m * vectors * words / 2 + moved_words / 8;

  const bool is_packed = problem.packed_b != nullptr;
  const int lanes = kernels.sizes.lanes;

  Plan plan = {.kernels = kernels, .loop = loop};
  plan.workers = workers_for(cycles * static_cast<double>(matrices));
  plan.has_half_panel =
      kernels.multiply_half[0] != nullptr && !is_packed && 2 * problem.n <= lanes && words >= lanes;
  plan.reads_strips = loop == Loop::stream && !is_packed && problem.b.column_stride == 1 &&
                      problem.m <= max_strip_rows;
  plan.reads_in_place = plan.reads_strips
                            ? kernels.dtype == DType::f32 && problem.m <= max_light_rows
                            : loop == Loop::tiled && suits_reading_in_place(kernels, problem);
  plan.finishes_tiles = 4 * m * n > cached_words && words >= min_hiding_words &&
                        problem.epilogue.out.column_stride == 1;
  plan.prefetches = (m + n) * words > cached_words && !(plan.reads_strips && is_light(problem));
  plan.prefetches_output = words <= max_output_bound_words && m * n > (m + n) * words &&
                           static_cast<double>(matrices) * m * n > 4 * cached_words &&
                           problem.epilogue.out.column_stride == 1;
  cut_into_parts(plan, problem, static_cast<double>(matrices) * m * n);
  size_blocks(plan, problem);
  share_out(plan, problem, matrices * plan.parts);
  size_scratch(plan);
  return plan;
}

}  // namespace tw::cpu
