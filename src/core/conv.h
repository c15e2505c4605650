// The convolution descriptor. A call, forward or backward, is a short list of these.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "core/matmul.h"

namespace tw {

// The batch, depth, height and width. The batch is an axis like the others, with one tap.
inline constexpr int conv_axes = 4;
inline constexpr int width_axis = conv_axes - 1;
using ConvSizes = std::array<int64_t, conv_axes>;

inline int64_t product(const ConvSizes& sizes) {
  return sizes[0] * sizes[1] * sizes[2] * sizes[3];
}

// The strides of a weight go with its filters and then its taps.
struct ConvTensor {
  void* data = nullptr;
  DType dtype = DType::f32;
  int64_t group_stride = 0;
  int64_t channel_stride = 0;
  ConvSizes strides = {};

  bool operator==(const ConvTensor&) const = default;

  [[nodiscard]] std::byte* at(int64_t group, int64_t channel, const ConvSizes& place) const;

  // If the axes from `first` on step through memory as one, its stride: 0 for a single place.
  [[nodiscard]] std::optional<int64_t> joined_stride(const ConvSizes& sizes, int first = 0) const;
};

// In each group, with x read as 0 outside `input`, and `window` short for
// place * stride + tap * dilation - padding, one of:
//
//   y[place, f]       = bias[f] + sum over c and tap of weight[f, tap, c] * x[window, c]
//   weight[f, tap, c] = sum over place of y[place, f] * x[window, c]
//
// The two that are read share a type, and the one that is written is not empty. Only a depthwise
// problem can have no taps. A weight gradient may have no places.
struct Conv {
  bool is_weight_gradient = false;
  int64_t groups = 1;
  int64_t channels = 1;  // in each group, as are the filters
  int64_t filters = 1;
  ConvSizes input = {1, 1, 1, 1};
  ConvSizes output = {1, 1, 1, 1};
  ConvSizes taps = {1, 1, 1, 1};
  ConvSizes stride = {1, 1, 1, 1};
  ConvSizes dilation = {1, 1, 1, 1};
  ConvSizes padding = {};  // may be negative
  ConvTensor x;            // with no data, it is all ones: only in a depthwise weight gradient
  ConvTensor weight;
  ConvTensor y;
  ConvTensor bias;  // optional; its channels are the filters

  [[nodiscard]] bool is_depthwise() const { return channels == 1 && filters == 1; }
  [[nodiscard]] bool is_pointwise() const;  // each output place reads the same place of x alone
  [[nodiscard]] DType multiplied() const { return is_weight_gradient ? y.dtype : x.dtype; }

  // A depthwise problem as one group of one filter, whose tensors all have the groups as channels.
  [[nodiscard]] Conv by_channels() const;

  // The same work, on a view of x that leaves out the places which a single tap strides over.
  [[nodiscard]] Conv without_gaps() const;

  // y = bias, or 0: this problem with nothing to add up.
  [[nodiscard]] Conv without_taps() const;

  // Sums this problem's y into its bias.
  [[nodiscard]] Conv bias_gradient() const;

  // Appends the problems that, run in order, fill this one's x with its gradient, given that of y.
  void add_input_gradient(std::vector<Conv>& problems) const;

  // The same work as a product, if it is a plain one of a good shape.
  [[nodiscard]] std::optional<Matmul> as_matmul() const;

  // The same for a weight gradient, whose K is then all the places.
  [[nodiscard]] std::optional<Matmul> weight_gradient_as_matmul() const;
};

// The place that comes `index`th in row-major order.
ConvSizes unravel(int64_t index, const ConvSizes& sizes);

}  // namespace tw
