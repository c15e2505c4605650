// The main loop: a block of the output as tiles of registers.
//
//   for each block of K                      kc words
//     for each chunk of rows                 packed only if they cannot be read in place
//       for each panel of columns            packed when the first tile meets it, then kept in L2
//         for each tile, and chain in it     the micro-kernel
//
// A worker packs all that it reads, so workers never wait for each other. While the micro-kernels
// run, they prefetch whichever operand is next to be touched for the first time.
//
// Structs are filled in field by field here. Copying one that was just written makes the core wait
// until the last tile's stores are done, which halves the speed of a thin product.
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
        type_(info(kernels_.dtype)),
        stores_sums_(block.epilogue.is_plain() && block.epilogue.out.dtype == type_.sum &&
                     block.epilogue.out.column_stride == 1) {}

  void run() {
    // With no K at all, one empty pass still gives the sums and their epilogue.
    for (k_ = 0; k_ == 0 || k_ < block_.depth; k_ += kc_depth_) {
      words_ = kernels_.words_in(depth_from(k_));
      for (row_ = 0; row_ < block_.rows; row_ += plan_.chunk_rows) {
        load_chunk();
        for (column_ = 0; column_ < block_.columns; column_ += nr_) {
          multiply_panel();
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

  [[nodiscard, gnu::always_inline]] Lines panel_source(int64_t column, int64_t k) const {
    if (block_.packed != nullptr) {
      return block_.packed->panel(block_.column + column, block_.k + k, depth_from(k));
    }
    return columns_of(block_.b, block_.column + column, width_from(column), block_.k + k,
                      depth_from(k));
  }

  void load_chunk() {
    const Lines source = chunk_source(row_);
    rows_ = source.count;
    vectors_ = 0;
    if (!kernels_.widens && source.depth_stride == 1 && source.depth == words_ * kernels_.group) {
      a_ = {source.data, source.line_stride * type_.size};
    } else {
      a_ = {workspace_.rows, plan_.row_bytes()};
      kernels_.pack_rows(source, {workspace_.rows, plan_.row_bytes()});
    }
    if (kernels_.find_offsets != nullptr) {
      kernels_.find_offsets(a_, rows_, words_, offsets_.data());
    }
  }

  // Tiles are of nearly equal height: a low one would wait for its own results.
  void cut_into_tiles(int64_t vectors) {
    vectors_ = vectors;
    tiles_ = pieces_of(rows_, kernels_.sizes.mr[vectors - 1]);
    height_ = tiles_ == 1 ? rows_ : rows_ / tiles_;
  }

  // Only a whole panel. Unless it is read just once, its vectors must each lie in one cache line.
  [[nodiscard]] bool reads_in_place(const Lines& panel) const {
    const auto address = reinterpret_cast<intptr_t>(panel.data);
    return plan_.reads_in_place && panel.count == nr_ &&
           (plan_.reads_strips || (address | panel.depth_stride * word_bytes) % cache_line == 0);
  }

  void load_panel() {
    const Lines source = panel_source(column_, k_);
    unpacked_.data = nullptr;
    if ((block_.packed != nullptr && !kernels_.widens) || reads_in_place(source)) {
      b_ = {source.data, source.depth_stride * word_bytes};
      return;
    }
    copy_ =
        workspace_.panels + (block_.rows > plan_.chunk_rows ? column_ * plan_.kc * word_bytes : 0);
    const int64_t width =
        plan_.has_half_panel ? kernels_.sizes.lanes / 2 : kernels_.padded(source.count);
    b_ = {copy_, width * word_bytes};
    if (row_ > 0) {
      return;
    }
    if (source.line_stride == 1 && source.count == nr_ && source.depth == words_ * kernels_.group) {
      unpacked_ = {source.data, source.depth_stride * type_.size};
    } else {
      kernels_.pack_panel(source, {copy_, b_.stride});
    }
  }

  // That the prefetcher takes over this panel.
  [[nodiscard]] int64_t steps() const {
    return tiles_ * words_ / kernels_.sizes.words_per_step(vectors_);
  }

  void aim_prefetcher() {
    const bool is_panel_next = row_ == 0 && !plan_.reads_strips;
    if (is_panel_next && column_ + nr_ < block_.columns) {
      prefetch(prefetcher_, panel_source(column_ + nr_, k_), type_.size, steps());
      return;
    }
    if (!is_panel_next && column_ > 0) {
      return;  // it is still busy with what the first panel gave it
    }
    // The rest of this chunk's steps go to the next chunk, or to the next block of K.
    const int64_t rest = steps() * pieces_of(block_.columns - column_, nr_);
    const int64_t k = k_ + kc_depth_;
    if (row_ + rows_ < block_.rows) {
      prefetch(prefetcher_, chunk_source(row_ + rows_), type_.size, rest);
    } else if (plan_.reads_strips) {
      prefetch(prefetcher_,
               columns_of(block_.b, block_.column, block_.columns, block_.k + k, depth_from(k)),
               type_.size, rest);
    } else {
      prefetch(prefetcher_, panel_source(0, k), type_.size, rest);
    }
  }

  // Stores end in order, so one that misses the cache holds up those of all later tiles.
  void aim_at_output() {
    const Matrix& out = block_.epilogue.out;
    const int64_t size = info(out.dtype).size;
    const bool is_last = column_ + nr_ >= block_.columns;
    prefetcher_.aim(address_of(out, block_.row + row_ + (is_last ? rows_ : 0),
                               block_.column + (is_last ? 0 : column_ + nr_)),
                    rows_, nr_ * size, out.row_stride * size, steps());
  }

  // Sums that outlive a block of K each have their own place; others share one that stays in L1.
  // The last block writes straight to the output if it can.
  void place_sums() {
    const int64_t width = vectors_ * kernels_.sizes.lanes;
    const int64_t start = block_.depth > kc_depth_ ? column_ * block_.rows + row_ * width : 0;
    const Matrix& out = block_.epilogue.out;
    const bool is_last = k_ + kc_depth_ >= block_.depth;
    const bool writes_out = is_last && stores_sums_ && width == width_from(column_);
    needs_finish_ = is_last && !writes_out;
    sums_ = {workspace_.sums + start * word_bytes, width * word_bytes};
    result_ = {
        writes_out ? address_of(out, block_.row + row_, block_.column + column_) : sums_.data,
        (writes_out ? out.row_stride : width) * word_bytes};
  }

  void multiply_panel() {
    if (const int64_t vectors = kernels_.vectors_in(width_from(column_)); vectors != vectors_) {
      cut_into_tiles(vectors);
    }
    load_panel();
    place_sums();
    if (plan_.prefetches_output) {
      aim_at_output();
    } else if (plan_.prefetches) {
      aim_prefetcher();
    }
    const int64_t taller_tiles = rows_ - height_ * tiles_;
    const bool joins_tiles = words_ <= plan_.chain && !plan_.finishes_tiles;
    for (int64_t index = 0, row = 0, count = 0; index < tiles_; index += count) {
      const bool is_taller = index < taller_tiles;
      const int64_t rows = is_taller ? height_ + 1 : height_;
      count = joins_tiles && !packs(row) ? (is_taller ? taller_tiles : tiles_) - index : 1;
      multiply_stack(row, rows, count);
      if (needs_finish_ && plan_.finishes_tiles) {
        finish(row, rows);
      }
      row += rows * count;
    }
    if (needs_finish_ && !plan_.finishes_tiles) {
      finish(0, rows_);
    }
  }

  void finish(int64_t row, int64_t rows) const {
    kernels_.finish(block_.epilogue, {sums_.from(row, 0), type_.sum, block_.row + row_ + row,
                                      block_.column + column_, rows, width_from(column_)});
  }

  [[nodiscard]] bool packs(int64_t row) const { return row == 0 && unpacked_.data != nullptr; }

  // `count` tiles of that many rows, one below the other.
  void multiply_stack(int64_t row, int64_t rows, int64_t count) {
    const auto& multiply =
        plan_.has_half_panel ? kernels_.multiply_half : kernels_.multiply[vectors_ - 1];
    const bool is_packing = packs(row);
    for (int64_t word = 0; word == 0 || word < words_; word += plan_.chain) {
      const bool is_first = k_ == 0 && word == 0;
      const bool is_last = word + plan_.chain >= words_;
      const Tile tile = {
          .a = a_.from(row, word),
          .b = is_packing ? unpacked_.from(word * kernels_.group, 0) : b_.from(word, 0),
          .words = is_last ? words_ - word : plan_.chain,
          .offsets = word == 0 ? &offsets_[row] : nullptr,
          .earlier = {is_first ? nullptr : sums_.from(row, 0).data, sums_.stride},
          .sums = (is_last ? result_ : sums_).from(row, 0),
          .count = count};
      if (is_packing) {
        kernels_.multiply_and_pack[rows - 1](tile, copy_ + word * b_.stride, prefetcher_);
      } else {
        multiply[rows - 1](tile, prefetcher_);
      }
    }
  }

  const Plan& plan_;
  const Kernels& kernels_;
  const Block& block_;
  const Workspace& workspace_;
  const int64_t nr_;
  const int64_t kc_depth_;  // kc in elements
  const TypeInfo& type_;
  const bool stores_sums_;  // whether the output is just the sums, for the micro-kernels to write
  Prefetcher prefetcher_;

  // The current block of K.
  int64_t k_ = 0;
  int64_t words_ = 0;

  // The current chunk, and its tiles for a panel of `vectors_`.
  int64_t row_ = 0;
  int64_t rows_ = 0;
  ConstWords a_;
  std::array<int32_t, max_chunk_rows> offsets_;
  int64_t vectors_ = 0;
  int64_t tiles_ = 0;
  int64_t height_ = 0;

  // The current panel.
  int64_t column_ = 0;
  ConstWords b_;
  std::byte* copy_ = nullptr;  // where it is packed to
  ConstWords unpacked_;        // its source, if the first tile is to pack it
  Words sums_;
  Words result_;  // where a tile's last chain goes
  bool needs_finish_ = false;
};

}  // namespace

void multiply_tiles(const Plan& plan, const Block& block, const Workspace& workspace) {
  TileLoop(plan, block, workspace).run();
}

}  // namespace tw::cpu
