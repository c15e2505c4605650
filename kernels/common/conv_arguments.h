// The arguments of the GPU kernels that make up a convolution.
//
// As a product, a convolution's A has a row for each place of the output, which holds that place's
// window: [tap][channel]. The main loops read it straight from an x whose channels lie last. B is
// the filters; or, for their gradient, A is transposed and B is y.
#pragma once

#include "common/gemm_arguments.h"

namespace tw {

struct Place {
  int image;  // or filter
  int depth;
  int height;
  int width;

  [[nodiscard]] TW_INLINE Place operator+(const Place& other) const {
    return {image + other.image, depth + other.depth, height + other.height, width + other.width};
  }
};

// Numbers places in row-major order.
struct PlaceGrid {
  Divisor depth;
  Divisor height;
  Divisor width;

  [[nodiscard]] TW_INLINE Place locate(uint32_t index) const {
    const uint32_t row = width.quotient(index);
    const uint32_t plane = height.quotient(row);
    return {static_cast<int>(depth.quotient(plane)), static_cast<int>(depth.remainder(plane)),
            static_cast<int>(height.remainder(row)), static_cast<int>(width.remainder(index))};
  }
};

// A Matrix whose rows are the places of a tensor, and need not be evenly spaced. Its columns are
// channels, and its inner batch axis is the groups.
struct PlaceMatrix {
  void* data;
  PlaceGrid grid;
  int64_t strides[4];
  int64_t column_stride;
  int64_t inner_stride;
  int64_t outer_stride;

  [[nodiscard]] TW_INLINE int64_t offset(const Place& place) const {
    return place.image * strides[0] + place.depth * strides[1] + place.height * strides[2] +
           place.width * strides[3];
  }
  [[nodiscard]] TW_INLINE int64_t offset(int outer, int inner, int row, int column) const {
    return outer * outer_stride + inner * inner_stride + offset(grid.locate(row)) +
           column * column_stride;
  }
};

struct Windows {
  PlaceMatrix x;
  PlaceGrid places;  // of the output
  PlaceGrid taps;
  Divisor pitch;  // columns for each tap: the channels, and then zeros
  Place size;     // of x
  Place stride;
  Place dilation;
  Place padding;

  // Where in x the window of an output place begins.
  [[nodiscard]] TW_INLINE Place corner(const Place& place) const {
    return {place.image, place.depth * stride.depth - padding.depth,
            place.height * stride.height - padding.height,
            place.width * stride.width - padding.width};
  }

  // From there to a tap. Past the last tap, `image` is not 0.
  [[nodiscard]] TW_INLINE Place reach(const Place& tap) const {
    return {tap.image, tap.depth * dilation.depth, tap.height * dilation.height,
            tap.width * dilation.width};
  }
  [[nodiscard]] TW_INLINE Place reach_of_column(int column) const {
    return reach(taps.locate(pitch.quotient(column)));
  }

  // Whether a place in an image is no padding.
  [[nodiscard]] TW_INLINE bool contains(const Place& place) const {
    return static_cast<uint32_t>(place.depth) < static_cast<uint32_t>(size.depth) &&
           static_cast<uint32_t>(place.height) < static_cast<uint32_t>(size.height) &&
           static_cast<uint32_t>(place.width) < static_cast<uint32_t>(size.width);
  }
};

// A main loop's arguments, with windows in place of A. Unless it stores by TMA, `out` stands for
// the epilogue's own.
template <class Basic>
struct WithWindows : Basic {
  Windows windows;
  PlaceMatrix out;
  bool has_depth;  // whether TMA's map of x has that axis
};

// For both depthwise kernels. A thread has a chunk of channels, and a run of places down the
// height.
struct DepthwiseConfig {
  static constexpr int threads = 256;

  int width = 1;   // channels in a chunk
  int length = 4;  // places in a run
  int taps = 1;    // down the height, that share their loads: all of them, undilated, or else one
  int stride = 1;  // down the height, if several taps share
};

// A block has `across` chunks side by side.
struct DepthwiseArguments {
  Windows windows;
  PlaceMatrix y;
  PlaceGrid runs;
  PlaceGrid tap_runs;  // of `config.taps` each
  TileGrid grid;
  int across;
  int channels;
  int run_count;
  int slice_runs;  // for the weight gradient
  Place taps;
  void* weights;  // [tap][windows.pitch]; for the gradient, one such array of f32 for each slice
  Matrix bias;

  // Its row in `weights`. The image is the slice.
  [[nodiscard]] TW_INLINE int64_t tap_index(const Place& tap) const {
    return ((int64_t{tap.image} * taps.depth + tap.depth) * taps.height + tap.height) * taps.width +
           tap.width;
  }
};

// `sums` is dense: [slices, groups, rows, pitch].
struct ConvSlicesArguments {
  static constexpr int threads = 256;

  const float* sums;
  int slices;
  int groups;
  int rows;
  int pitch;
  int channels;
  Matrix bias;
  PlaceMatrix out;
};

}  // namespace tw
