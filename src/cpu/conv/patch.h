// The part of x that a block of output places reads, copied into the cache.
//
// A patch holds words with the channels last and the padding filled in. The windows along a row of
// the output are then evenly spaced and overlap in memory, so a micro-kernel takes them as the rows
// of a matrix that is never written out.
#pragma once

#include <vector>

#include "core/conv.h"
#include "cpu/kernels.h"

namespace tw::cpu {

struct Range {
  int64_t first = 0;
  int64_t count = 0;

  // The `index`th piece of `size` in a `total`.
  static Range piece(int64_t index, int64_t size, int64_t total) {
    return {index * size, smaller(size, total - index * size)};
  }

  // The `index`th of `shares` that are nearly equal.
  static Range share(int64_t index, int64_t shares, int64_t total) {
    return {total * index / shares, total * (index + 1) / shares - total * index / shares};
  }

  // The same, but they shrink: long runs keep the prefetches useful, and short ones at the end let
  // all threads finish together.
  static Range tapered(int64_t index, int64_t shares, int64_t total) {
    const auto start = [&](int64_t share) {
      return share + (total - shares) * share / shares * (2 * shares - share) / shares;
    };
    return {start(index), start(index + 1) - start(index)};
  }

  [[nodiscard]] int64_t end() const { return first + count; }
};

// The size of the fewest equal pieces that are no larger than `limit`.
inline int64_t even_size(int64_t total, int64_t limit) {
  return total <= limit ? larger<int64_t>(total, 1) : divide_up(total, divide_up(total, limit));
}

// A box of output places, which are numbered in row-major order. A row runs along the width.
struct PlaceBlock {
  ConvSizes first;
  ConvSizes count;

  [[nodiscard]] int64_t width() const { return count[width_axis]; }
  [[nodiscard]] int64_t rows() const { return count[0] * count[1] * count[2]; }
  [[nodiscard]] ConvSizes place(int64_t index) const;
};

// The longest runs of a block's places that are evenly spaced in a tensor.
struct PlaceLines {
  int64_t length = 1;
  int64_t stride = 0;

  PlaceLines(const ConvTensor& tensor, const PlaceBlock& block);
};

// Cuts the output into blocks of at most `most` places, in rows that are as long as can be.
struct PlaceBlocks {
  ConvSizes total;
  ConvSizes size = {};
  ConvSizes pieces = {};

  PlaceBlocks(const ConvSizes& output, int64_t most);

  [[nodiscard]] int64_t count() const { return product(pieces); }
  [[nodiscard]] PlaceBlock operator[](int64_t index) const;
};

// Aims at a block's places of a tensor, if the places or the channels are contiguous.
void prefetch(Prefetcher& prefetcher, const ConvTensor& tensor, const PlaceBlock& block,
              int64_t group, Range channels, int64_t steps);

class Patch {
 public:
  // For blocks of up to `size`, with `pitch` words for each place of x.
  Patch(const Kernels& kernels, const Conv& problem, const ConvSizes& size, int64_t pitch);

  [[nodiscard]] int64_t bytes() const { return bytes_; }
  [[nodiscard]] int64_t pitch() const { return pitch_; }

  // Bytes from one window to the next in a row, and from one tap to the next along an axis.
  [[nodiscard]] int64_t window_step() const { return axes_[width_axis].step; }
  [[nodiscard]] int64_t tap_step(int axis = width_axis) const { return axes_[axis].tap_step; }

  // How many successive taps are contiguous.
  [[nodiscard]] int64_t joined_taps() const {
    return tap_step() == pitch_ * word_bytes ? problem_.taps[width_axis] : 1;
  }

  // Bytes to the first window of a row, and from a window to a tap.
  [[nodiscard]] int64_t row_offset(const PlaceBlock& block, int64_t row) const;
  [[nodiscard]] int64_t tap_offset(int64_t tap) const;

  void load(const PlaceBlock& block, int64_t group, Range channels, std::byte* memory) const;

  // The places of x that `load` reads, and any between them.
  [[nodiscard]] PlaceBlock source(const PlaceBlock& block) const;

 private:
  // An axis holds either all places from the first window to the last, or, where strides or
  // dilations would leave most of those unread, a run of places for each tap. Steps are in bytes.
  struct Axis {
    bool is_spanned = true;
    int64_t place_step = 0;
    int64_t step = 0;
    int64_t tap_step = 0;
  };

  // `count` places of x along an axis, `spacing` apart, and where the patch keeps the first.
  struct Run {
    int64_t first;
    int64_t count;
    int64_t spacing;
    int64_t offset;
  };

  template <class Visit>
  void for_each_run(const PlaceBlock& block, int axis, Visit visit) const;

  // Fills the axes from `axis` on. `from` is null in the padding.
  template <int axis>
  void load_axis(const PlaceBlock& block, const std::byte* from, int64_t channels,
                 std::byte* to) const;
  void load_run(const Run& run, const std::byte* from, int64_t channels, std::byte* to) const;

  const Kernels& kernels_;
  const Conv& problem_;
  int64_t pitch_;
  int64_t bytes_;
  std::array<Axis, conv_axes> axes_;
};

}  // namespace tw::cpu
