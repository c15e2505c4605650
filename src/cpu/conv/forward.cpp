// y = windows of x times filters. All filters are packed first, and then:
//
//   for each block of places                 its patch of x is loaded
//     for each panel of filters
//       for each stretch of the panel        which stays in L2
//         for each row of places, and chain  whose part of the panel stays in L1
//           for each tile                    the micro-kernel
//
// While the micro-kernels run, they prefetch the next stretch if the filters are too many for the
// cache, and otherwise the block's outputs and the next block's inputs.
#include <algorithm>
#include <span>

#include "cpu/conv/filters.h"
#include "cpu/conv/passes.h"
#include "cpu/threads.h"

namespace tw::cpu {
namespace {

constexpr int64_t patch_words = 1 << 16;
constexpr int64_t stretch_words = 640;
constexpr int64_t cached_filter_bytes = 1 << 19;

// Words of a window that are added in a row. They are one run in the patch, or a run in each of
// several of its rows.
struct Chain {
  int64_t offset;  // in bytes, from the window's start
  Range words;     // of the panel
  int64_t runs;
};

std::vector<Chain> chains_of(const Kernels& kernels, const Conv& problem, const Patch& patch) {
  const int64_t run = patch.joined_taps() * patch.pitch();
  const int64_t rows = problem.taps[width_axis - 1];
  const bool joins_rows = patch.joined_taps() == problem.taps[width_axis] &&
                          run * rows <= longest_chain(kernels, problem);
  const int64_t runs = joins_rows ? rows : 1;
  const int64_t length = even_size(run * runs, longest_chain(kernels, problem));
  std::vector<Chain> chains;
  for (int64_t start = 0; start < product(problem.taps) * patch.pitch(); start += run * runs) {
    for (int64_t word = 0; word < run * runs; word += length) {
      chains.push_back({patch.tap_offset(start / patch.pitch()) + word * word_bytes,
                        {start + word, smaller(length, run * runs - word)},
                        runs});
    }
  }
  return chains;
}

int64_t most_places(const Kernels& kernels, const Conv& problem) {
  const int64_t spacing = smaller<int64_t>(problem.stride[2] * problem.stride[3], 4);
  const int64_t words = kernels.words_in(problem.channels);
  const int64_t for_threads =
      product(problem.output) * problem.groups * divide_up(problem.filters, kernels.sizes.nr) / 8;
  return std::clamp<int64_t>(smaller(patch_words / (words * spacing), for_threads), 64, 448);
}

// A tile lies within one row of places. If those are so short that the tiles of a full panel would
// be low, and wait for the filters, a narrower panel allows higher ones.
int64_t panel_width(const BlockSizes& sizes, int64_t row_length) {
  const int vectors = sizes.nr / sizes.lanes;
  const auto height = [&](int tile_vectors) {
    return row_length / divide_up(row_length, sizes.mr[tile_vectors - 1]);
  };
  const bool is_low = vectors > 2 && height(vectors) < 4 && height(vectors - 1) > height(vectors);
  return is_low ? sizes.nr - sizes.lanes : sizes.nr;
}

class Forward {
 public:
  Forward(const Kernels& kernels, const Conv& problem)
      : kernels_(kernels),
        problem_(problem),
        blocks_(problem.output, most_places(kernels, problem)),
        patch_(kernels, problem, blocks_.size, kernels.words_in(problem.channels)),
        depth_(product(problem.taps) * patch_.pitch()),
        width_(smaller(panel_width(kernels.sizes, blocks_.size[width_axis]),
                       kernels.padded(problem.filters))),
        panels_(divide_up(problem.filters, width_)),
        panel_bytes_(depth_ * width_ * word_bytes),
        workers_(workers_for_words(kernels,
                                   static_cast<double>(problem.groups * panels_ * width_ * depth_) *
                                       static_cast<double>(product(problem.output)))),
        scratch_(problem.groups * panels_ * panel_bytes_, workers_,
                 patch_.bytes() + (product(blocks_.size) + 1) * width_ * word_bytes),
        chains_(chains_of(kernels, problem, patch_)),
        stretch_(even_size(std::ssize(chains_),
                           larger<int64_t>(stretch_words * std::ssize(chains_) / depth_, 1))) {}

  void run() const {
    const int64_t pieces = divide_up(problem_.channels, packed_filter_side);
    parallel_for(problem_.groups * panels_ * pieces, workers_, [&](int64_t task, int /*worker*/) {
      const int64_t group = task / pieces / panels_;
      const int64_t index = task / pieces % panels_;
      pack_filters(kernels_, problem_, group, filters_of(index),
                   Range::piece(task % pieces, packed_filter_side, problem_.channels),
                   patch_.pitch(), panel(group, index));
    });
    // Panels are shared out too if the blocks are few, although each share loads the patch again.
    const int64_t blocks = problem_.groups * blocks_.count();
    const int64_t wanted = workers_ == 1 ? 1 : 4 * int64_t{workers_};
    const int64_t down = smaller(blocks, wanted);
    const int64_t across = divide_up(panels_, larger<int64_t>(panels_ * down / wanted, 1));
    parallel_for(down * across, workers_, [&](int64_t task, int worker) {
      run_task(Range::tapered(task / across, down, blocks),
               Range::share(task % across, across, panels_), scratch_.of(worker));
    });
  }

 private:
  // One panel's work on one block.
  struct Step {
    PlaceBlock block;
    int64_t group;
    Range filters;
    ConstWords panel;
    const std::byte* patch;
    Words sums;
    std::optional<PlaceBlock> next_source;
  };

  [[nodiscard]] Range filters_of(int64_t panel) const {
    return Range::piece(panel, width_, problem_.filters);
  }
  [[nodiscard]] Words panel(int64_t group, int64_t index) const {
    return {scratch_.shared() + (group * panels_ + index) * panel_bytes_, width_ * word_bytes};
  }

  void run_task(Range blocks, Range panels, std::byte* memory) const {
    const Words sums = {memory + patch_.bytes(), width_ * word_bytes};
    for (int64_t index = blocks.first; index < blocks.end(); ++index) {
      const int64_t group = index / blocks_.count();
      const int64_t number = index % blocks_.count();
      const PlaceBlock block = blocks_[number];
      patch_.load(block, group, {0, problem_.channels}, memory);
      for (int64_t each = panels.first; each < panels.end(); ++each) {
        Step step = {block, group, filters_of(each), panel(group, each), memory, sums, {}};
        if (each + 1 == panels.end() && number + 1 < blocks_.count()) {
          step.next_source = patch_.source(blocks_[number + 1]);
        }
        for (int64_t piece = 0; piece * stretch_ < std::ssize(chains_); ++piece) {
          const Range stretch = Range::piece(piece, stretch_, std::ssize(chains_));
          multiply_stretch(step, std::span(chains_).subspan(stretch.first, stretch.count));
        }
        finish_block(kernels_, problem_, block, group, step.filters, sums);
      }
    }
  }

  void multiply_stretch(const Step& step, std::span<const Chain> chains) const {
    const PlaceBlock& block = step.block;
    const int64_t vectors = kernels_.vectors_in(step.filters.count);
    const int64_t tiles = divide_up(block.width(), kernels_.sizes.mr[vectors - 1]);
    const int64_t end = chains.back().words.end();
    const int64_t words = end - chains.front().words.first;
    const int64_t row_steps = tiles * words / kernels_.sizes.words_per_step(vectors);
    const int64_t half = block.rows() / 2;
    const bool streams_filters = panels_ * panel_bytes_ > cached_filter_bytes;
    const int64_t height = block.width() / tiles;
    const int64_t higher_tiles = block.width() - height * tiles;
    Prefetcher ahead;
    for (int64_t row = 0; row < block.rows(); ++row) {
      if (row == 0 && streams_filters) {
        const int64_t bytes = words * step.panel.stride;
        ahead.aim(step.panel.from(end, 0).data, 1, bytes, bytes, block.rows() * row_steps);
      } else if (row == 0 && end == depth_ && half > 0) {
        prefetch(ahead, problem_.y, block, step.group, step.filters, half * row_steps);
      } else if (row == half && end == depth_ && step.next_source) {
        prefetch(ahead, problem_.x, *step.next_source, step.group, {0, problem_.channels},
                 (block.rows() - half) * row_steps);
      } else if (row == half && !streams_filters) {
        ahead.rest();
      }
      const std::byte* windows = step.patch + patch_.row_offset(block, row);
      for (const Chain& chain : chains) {
        Tile tile = {.a = {windows + chain.offset, patch_.window_step()},
                     .b = step.panel.from(chain.words.first, 0),
                     .words = chain.words.count / chain.runs,
                     .earlier = {},
                     .sums = step.sums.from(row * block.width(), 0),
                     .runs = chain.runs,
                     .run_step = patch_.tap_step(width_axis - 1)};
        for (const auto& [rows, count] :
             {std::pair{height + 1, higher_tiles}, {height, tiles - higher_tiles}}) {
          if (count > 0) {
            tile.count = count;
            tile.earlier = {chain.words.first == 0 ? nullptr : tile.sums.data, tile.sums.stride};
            kernels_.multiply[vectors - 1][rows - 1](tile, ahead);
            tile.a = tile.a.from(rows * count, 0);
            tile.sums = tile.sums.from(rows * count, 0);
          }
        }
      }
    }
  }

  const Kernels& kernels_;
  const Conv& problem_;
  const PlaceBlocks blocks_;
  const Patch patch_;
  const int64_t depth_;  // words in a window
  const int64_t width_;  // filters in a panel
  const int64_t panels_;
  const int64_t panel_bytes_;
  const int workers_;
  const ConvScratch scratch_;
  const std::vector<Chain> chains_;
  const int64_t stretch_;  // in chains
};

}  // namespace

void convolve(const Kernels& kernels, const Conv& problem) {
  Forward(kernels, problem).run();
}

}  // namespace tw::cpu
