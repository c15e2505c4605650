// The main loop: a block of the output as tiles of registers.
//
//   for each block of K                      kc words
//     for each chunk of rows                 packed only if they cannot be read in place
//       for each panel of columns            packed when the first chunk meets it, then kept in L2
//         for each tile, and chain in it     the micro-kernel
//
// A worker packs all that it reads, so workers never wait for each other. While the micro-kernels
// run, they prefetch whichever operand is to be touched next for the first time.
#include "cpu/matmul/block.h"
#include "cpu/matmul/packed.h"

namespace tw::cpu {
namespace {

class TileLoop {
 public:
  TileLoop(const Plan& plan, const Block& block, const Workspace& workspace)
      : plan_(plan),
        kernels_(plan.kernels),
        block_(block),
        workspace_(workspace),
        nr_(kernels_.sizes.nr),
        kc_depth_(plan.kc * kernels_.group),
        sum_type_(info(kernels_.dtype).sum),
        stores_sums_(block.epilogue.is_plain() && block.epilogue.out.dtype == sum_type_ &&
                     block.epilogue.out.column_stride == 1) {}

  void run() {
    // With no K at all, one empty pass still gives the sums and their epilogue.
    for (k_ = 0; k_ == 0 || k_ < block_.depth; k_ += kc_depth_) {
      words_ = kernels_.words_in(depth_from(k_));
      for (row_ = 0; row_ < block_.rows; row_ += plan_.chunk_rows) {
        load_chunk();
        for (int64_t column = 0; column < block_.columns; column += nr_) {
          multiply_panel(column);
        }
      }
    }
  }

 private:
  [[nodiscard]] int64_t depth_from(int64_t k) const { return smaller(kc_depth_, block_.depth - k); }
  [[nodiscard]] int64_t width_from(int64_t column) const {
    return smaller(nr_, block_.columns - column);
  }

  [[nodiscard]] Lines chunk_source(int64_t row) const {
    return rows_of(block_.a, block_.row + row, smaller(plan_.chunk_rows, block_.rows - row),
                   block_.k + k_, depth_from(k_));
  }

  [[nodiscard]] Lines panel_source(int64_t column, int64_t k) const {
    if (block_.packed != nullptr) {
      return block_.packed->panel(block_.column + column, block_.k + k, depth_from(k));
    }
    return columns_of(block_.b, block_.column + column, width_from(column), block_.k + k,
                      depth_from(k));
  }

  void load_chunk() {
    const Lines source = chunk_source(row_);
    rows_ = source.count;
    if (!kernels_.widens && source.depth_stride == 1 && source.depth == words_ * kernels_.group) {
      a_ = {source.data, source.line_stride * info(kernels_.dtype).size};
    } else {
      const Words copy = {workspace_.rows, plan_.row_bytes()};
      kernels_.pack_rows(source, copy);
      a_ = copy;
    }
    if (kernels_.find_offsets != nullptr) {
      kernels_.find_offsets(a_, rows_, words_, offsets_.data());
    }
  }

  // Rows of f32 are a panel as they lie. That is as good as a copy if they are read only once or
  // twice, or are as compact as one.
  [[nodiscard]] bool is_usable_in_place(const Lines& source) const {
    if (kernels_.dtype != DType::f32 || source.line_stride != 1 ||
        source.count != kernels_.padded(source.count)) {
      return false;
    }
    const bool is_aligned = reinterpret_cast<uintptr_t>(source.data) % cache_line == 0;
    return block_.rows <= 12 || (is_aligned && source.depth_stride == source.count);
  }

  ConstWords load_panel(int64_t column) {
    const Lines source = panel_source(column, k_);
    if ((block_.packed != nullptr && !kernels_.widens) || is_usable_in_place(source)) {
      return {source.data, source.depth_stride * word_bytes};
    }
    const int64_t slot = block_.rows > plan_.chunk_rows ? column * plan_.kc * word_bytes : 0;
    const Words copy = {workspace_.panels + slot, kernels_.padded(source.count) * word_bytes};
    if (row_ == 0) {
      kernels_.pack_panel(source, copy);
    }
    return copy;
  }

  // `steps` is how many the micro-kernels take over this panel.
  void aim_prefetcher(int64_t column, int64_t steps) {
    const int64_t panels_left = divide_up(block_.columns - column, nr_);
    const int64_t next_k = k_ + kc_depth_;
    const bool is_strip =
        plan_.loop == Loop::stream && block_.packed == nullptr && block_.b.column_stride == 1;
    Lines next;
    if (is_strip) {
      // Memory gives a strip's long rows faster than its panels' short ones.
      if (column > 0) {
        return;
      }
      next = panel_source(0, next_k);
      next.count = block_.columns;
      steps *= panels_left;
    } else if (row_ == 0 && panels_left > 1) {
      next = panel_source(column + nr_, k_);
    } else if (row_ == 0 || column == 0) {
      const bool is_last_chunk = row_ + rows_ == block_.rows;
      next = is_last_chunk ? panel_source(0, next_k) : chunk_source(row_ + rows_);
      steps *= panels_left;
    } else {
      return;
    }
    prefetcher_ = prefetch(next, kernels_.dtype, steps);
  }

  // Sums that outlive a block of K each have their own place; others share one that stays in L1.
  [[nodiscard]] Words sums_of(int64_t column, int64_t width) const {
    const int64_t start = block_.depth > kc_depth_ ? column * block_.rows + row_ * width : 0;
    return {workspace_.sums + start * word_bytes, width * word_bytes};
  }

  void multiply_panel(int64_t column) {
    const int64_t columns = width_from(column);
    const int64_t vectors = kernels_.vectors_in(columns);
    const int64_t width = kernels_.padded(columns);
    const int64_t tiles = pieces_of(rows_, kernels_.sizes.mr[vectors - 1]);
    const ConstWords b = load_panel(column);
    if (plan_.prefetches) {
      aim_prefetcher(column, tiles * words_);
    }

    const bool is_last = k_ + kc_depth_ >= block_.depth;
    const bool writes_out = is_last && stores_sums_ && columns == width;
    const Matrix& out = block_.epilogue.out;
    const Words sums = sums_of(column, width);
    const Words result = writes_out
                             ? Words{address_of(out, block_.row + row_, block_.column + column),
                                     out.row_stride * word_bytes}
                             : sums;
    // Tiles of nearly equal height: a low one would wait for its own results.
    const int64_t height = tiles == 1 ? rows_ : rows_ / tiles;
    const int64_t taller_tiles = rows_ - height * tiles;
    for (int64_t index = 0, row = 0; index < tiles; ++index) {
      const int64_t rows = index < taller_tiles ? height + 1 : height;
      multiply_tile(kernels_.multiply[vectors - 1][rows - 1], row, b, sums, result);
      row += rows;
    }
    if (is_last && !writes_out) {
      kernels_.finish(block_.epilogue,
                      {sums, sum_type_, block_.row + row_, block_.column + column, rows_, columns});
    }
  }

  void multiply_tile(Kernels::Multiply multiply, int64_t row, ConstWords b, Words sums,
                     Words result) {
    for (int64_t word = 0; word == 0 || word < words_; word += plan_.chain) {
      const bool is_last = word + plan_.chain >= words_;
      multiply({.a = a_.from(row, word),
                .b = b.from(word, 0),
                .words = is_last ? words_ - word : plan_.chain,
                .offsets = word == 0 ? &offsets_[row] : nullptr,
                .earlier = k_ == 0 && word == 0 ? Words{} : sums.from(row, 0),
                .sums = (is_last ? result : sums).from(row, 0)},
               prefetcher_);
    }
  }

  const Plan& plan_;
  const Kernels& kernels_;
  const Block& block_;
  const Workspace& workspace_;
  const int64_t nr_;
  const int64_t kc_depth_;  // kc in elements
  const DType sum_type_;
  const bool stores_sums_;  // whether the output is just the sums, for the micro-kernels to write
  Prefetcher prefetcher_;

  // The current block of K.
  int64_t k_ = 0;
  int64_t words_ = 0;

  // The current chunk.
  int64_t row_ = 0;
  int64_t rows_ = 0;
  ConstWords a_;
  std::array<int32_t, max_chunk_rows> offsets_;
};

}  // namespace

void multiply_tiles(const Plan& plan, const Block& block, const Workspace& workspace) {
  TileLoop(plan, block, workspace).run();
}

}  // namespace tw::cpu
