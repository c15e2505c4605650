// weight = y' times windows of x, summed over the places.
//
// For each block of places, y is packed as rows, one for each filter. The windows are the panels:
// each is packed from the patch just before it is used, with its words running along the places.
// A row of places is padded to whole words.
#include <span>

#include "cpu/conv/passes.h"
#include "cpu/conv/weight_sums.h"

namespace tw::cpu {
namespace {

constexpr int64_t block_words = 400;
constexpr int64_t piece_filters = 128;
constexpr int64_t piece_columns = 576;  // packing y is repaid over this many

int64_t piece_channels(const Conv& problem) {
  constexpr int64_t unit = 32;
  const int64_t wanted = round_up(divide_up(piece_columns, product(problem.taps)), unit);
  return problem.channels <= wanted ? problem.channels
                                    : round_up(even_size(problem.channels, wanted), unit);
}

class WeightGradient {
 public:
  WeightGradient(const Kernels& kernels, const Conv& problem)
      : kernels_(kernels),
        patch_kernels_(kernels.widens ? widening_kernels(kernels, DType::f32) : kernels),
        problem_(problem),
        blocks_(problem.output, block_words * kernels.group),
        filters_(even_size(problem.filters, piece_filters)),
        patch_(kernels, problem, blocks_.size, kernels.words_in(piece_channels(problem))),
        pitch_(patch_.pitch() * kernels.group),
        columns_(product(problem.taps) * pitch_),
        depth_(words_of({{}, blocks_.size})),
        row_bytes_(round_up((depth_ + kernels.sizes.lanes) * word_bytes, cache_line) | cache_line),
        panel_stride_((kernels.sizes.nr + kernels.sizes.lanes) * word_bytes) {}

  void run() const {
    const double words = static_cast<double>(problem_.groups * problem_.filters) *
                         static_cast<double>(product(problem_.taps) * problem_.channels) *
                         static_cast<double>(blocks_.count() * depth_);
    const WeightSums sums = {
        .filters = filters_,
        .channels = piece_channels(problem_),
        .pitch = pitch_,
        .row_words = kernels_.padded(columns_),
        .blocks = blocks_.count(),
        .worker_bytes = patch_.bytes() + filters_ * row_bytes_ + depth_ * panel_stride_,
        .workers = workers_for_words(kernels_, words)};
    sums.run(problem_, [&](const WeightPiece& piece, Range blocks, std::byte* memory) {
      for (int64_t index = blocks.first; index < blocks.end(); ++index) {
        add_block(piece, index, memory);
      }
    });
  }

 private:
  [[nodiscard]] int64_t words_of(const PlaceBlock& block) const {
    return block.rows() * kernels_.words_in(block.width());
  }

  void add_block(const WeightPiece& piece, int64_t index, std::byte* memory) const {
    const PlaceBlock block = blocks_[index];
    const Words rows = {memory + patch_.bytes(), row_bytes_};
    const Words panel = {rows.from(filters_, 0).data, panel_stride_};
    const int64_t nr = kernels_.sizes.nr;
    const int64_t panels = divide_up(columns_, nr);
    const int64_t half = panels / 2;
    const int64_t vectors = kernels_.vectors_in(nr);
    const int64_t steps = divide_up(piece.filters.count, kernels_.sizes.mr[vectors - 1]) * depth_ /
                          kernels_.sizes.words_per_step(vectors);
    patch_.load(block, piece.group, piece.channels, memory);
    pack_y(piece, block, rows);
    std::array<const std::byte*, 2 * block_words> windows;  // a word has at most two places
    for (int64_t row = 0; row < block.rows(); ++row) {
      windows[row] = memory + patch_.row_offset(block, row);
    }
    Prefetcher ahead;
    for (int64_t each = 0; each < panels; ++each) {
      if (index + 1 < blocks_.count() && each == half) {
        prefetch(ahead, problem_.x, patch_.source(blocks_[index + 1]), piece.group, piece.channels,
                 (panels - half) * steps);
      } else if (index + 1 < blocks_.count() && each == 0) {
        prefetch(ahead, problem_.y, blocks_[index + 1], piece.group, piece.filters, half * steps);
      }
      const Range columns = Range::piece(each, nr, columns_);
      pack_windows(std::span(windows).first(block.rows()), block.width(), columns, panel);
      multiply(piece, rows, panel, words_of(block), columns, ahead);
    }
  }

  void pack_y(const WeightPiece& piece, const PlaceBlock& block, Words rows) const {
    const ConvTensor& y = problem_.y;
    const PlaceLines lines(y, block);
    const int64_t length = block.width() % kernels_.group == 0 ? lines.length : block.width();
    for (int64_t line = 0; line * length < product(block.count); ++line) {
      kernels_.pack_rows({y.at(piece.group, piece.filters.first, block.place(line * length)),
                          y.channel_stride, lines.stride, piece.filters.count, length},
                         rows.from(0, line * kernels_.words_in(length)));
    }
  }

  // Contiguous runs of columns are packed from left to right, each over the last one's padding.
  void pack_windows(std::span<const std::byte* const> rows, int64_t width, Range columns,
                    Words panel) const {
    const int64_t size = word_bytes / kernels_.group;
    const int64_t run = patch_.joined_taps() * pitch_;
    const int64_t step = patch_.window_step() / size;
    for (int64_t column = columns.first, count = 0; column < columns.end(); column += count) {
      count = smaller(run - column % run, columns.end() - column);
      const int64_t offset = patch_.tap_offset(column / pitch_) + column % pitch_ * size;
      Words to = panel.from(0, column - columns.first);
      for (const std::byte* row : rows) {
        patch_kernels_.pack_panel({row + offset, 1, step, count, width}, to);
        to = to.from(kernels_.words_in(width), 0);
      }
    }
  }

  void multiply(const WeightPiece& piece, ConstWords rows, ConstWords panel, int64_t words,
                Range columns, Prefetcher& ahead) const {
    const int64_t vectors = kernels_.vectors_in(columns.count);
    const int64_t tiles = divide_up(piece.filters.count, kernels_.sizes.mr[vectors - 1]);
    const int64_t chain = even_size(words, longest_chain(kernels_, problem_));
    const int64_t height = piece.filters.count / tiles;
    const int64_t higher_tiles = piece.filters.count - height * tiles;
    for (int64_t index = 0; index < tiles; ++index) {
      const Range tile = {index * height + smaller(index, higher_tiles),
                          index < higher_tiles ? height + 1 : height};
      const Words sums = piece.sums.from(tile.first, columns.first);
      for (int64_t word = 0; word < words; word += chain) {
        kernels_.multiply[vectors - 1][tile.count - 1]({.a = rows.from(tile.first, word),
                                                        .b = panel.from(word, 0),
                                                        .words = smaller(chain, words - word),
                                                        .earlier = sums,
                                                        .sums = sums},
                                                       ahead);
      }
    }
  }

  const Kernels& kernels_;
  const Kernels& patch_kernels_;  // for the elements that the patch's words consist of
  const Conv& problem_;
  const PlaceBlocks blocks_;
  const int64_t filters_;  // in a piece
  const Patch patch_;
  const int64_t pitch_;  // columns for each tap
  const int64_t columns_;
  const int64_t depth_;  // words in a full block
  const int64_t row_bytes_;
  const int64_t panel_stride_;
};

}  // namespace

void find_weight_gradient(const Kernels& kernels, const Conv& problem) {
  WeightGradient(kernels, problem).run();
}

}  // namespace tw::cpu
