#include "core/conv.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "common/arithmetic.h"
#include "core/dtype.h"

namespace tw {
namespace {

// The places of x that lie a whole number of strides apart meet the same taps. So each such phase
// gets its gradient from a convolution with a stride of 1, by those taps in reverse, and no product
// is spent on the gaps. This cuts one axis of `whole`, whose x and y are swapped already.
void add_phases(const Conv& whole, int axis, std::vector<Conv>& phases) {
  const int64_t stride = whole.stride[axis];
  const int64_t dilation = whole.dilation[axis];
  const int64_t common = std::gcd(stride, dilation);
  const int64_t tap_step = stride / common;
  for (int64_t first_tap = 0; first_tap < std::min(whole.taps[axis], tap_step); ++first_tap) {
    const int64_t start = ((first_tap * dilation - whole.padding[axis]) % stride + stride) % stride;
    if (start >= whole.output[axis]) {
      continue;
    }
    Conv phase = whole;
    phase.taps[axis] = divide_up(whole.taps[axis] - first_tap, tap_step);
    const int64_t last_tap = first_tap + (phase.taps[axis] - 1) * tap_step;
    phase.output[axis] = divide_up(whole.output[axis] - start, stride);
    phase.stride[axis] = 1;
    phase.dilation[axis] = dilation / common;
    phase.padding[axis] = (last_tap * dilation - start - whole.padding[axis]) / stride;

    ConvSizes place = {};
    place[axis] = start;
    phase.y.data = whole.y.at(0, 0, place);
    phase.y.strides[axis] *= phase.output[axis] > 1 ? stride : 0;
    place[axis] = last_tap;
    phase.weight.data = whole.weight.at(0, 0, place);
    phase.weight.strides[axis] *= phase.taps[axis] > 1 ? -tap_step : 0;
    phases.push_back(phase);
  }
}

// The stride of the channels of all groups, numbered as one axis.
int64_t stride_of_all(const ConvTensor& tensor, int64_t channels) {
  return channels > 1 ? tensor.channel_stride : tensor.group_stride;
}

}  // namespace

ConvSizes unravel(int64_t index, const ConvSizes& sizes) {
  ConvSizes place = {};
  for (int axis = width_axis; axis >= 0; index /= sizes[axis--]) {
    place[axis] = index % sizes[axis];
  }
  return place;
}

std::byte* ConvTensor::at(int64_t group, int64_t channel, const ConvSizes& place) const {
  const int64_t offset = std::inner_product(place.begin(), place.end(), strides.begin(),
                                            group * group_stride + channel * channel_stride);
  return static_cast<std::byte*>(data) + offset * info(dtype).size;
}

std::optional<int64_t> ConvTensor::joined_stride(const ConvSizes& sizes, int first) const {
  int64_t stride = 0;
  int64_t count = 1;
  for (int axis = width_axis; axis >= first; count *= sizes[axis--]) {
    if (sizes[axis] > 1 && count == 1) {
      stride = strides[axis];
    } else if (sizes[axis] > 1 && strides[axis] != count * stride) {
      return std::nullopt;
    }
  }
  return stride;
}

Conv Conv::by_channels() const {
  Conv joined = *this;
  joined.groups = 1;
  joined.channels = groups;
  for (ConvTensor* tensor : {&joined.x, &joined.weight, &joined.y, &joined.bias}) {
    tensor->channel_stride = std::exchange(tensor->group_stride, 0);
  }
  return joined;
}

Conv Conv::without_gaps() const {
  Conv dense = *this;
  for (int axis = 1; axis < conv_axes; ++axis) {
    if (taps[axis] == 1 && padding[axis] == 0) {
      dense.input[axis] = divide_up(input[axis], stride[axis]);
      dense.x.strides[axis] *= dense.input[axis] > 1 ? stride[axis] : 0;
      dense.stride[axis] = 1;
    }
  }
  return dense;
}

Conv Conv::without_taps() const {
  Conv filling = {.groups = groups * filters,
                  .output = output,
                  .taps = {1, 0, 0, 0},
                  .x = {.dtype = x.dtype},
                  .weight = {.dtype = x.dtype},
                  .y = y,
                  .bias = bias};
  filling.y.group_stride = stride_of_all(y, filters);
  filling.bias.group_stride = stride_of_all(bias, filters);
  return filling;
}

Conv Conv::bias_gradient() const {
  Conv sum = without_taps();
  sum.is_weight_gradient = true;
  sum.input = output;
  sum.taps = {1, 1, 1, 1};
  sum.weight = std::exchange(sum.bias, {});
  return sum;
}

void Conv::add_input_gradient(std::vector<Conv>& problems) const {
  Conv swapped = *this;
  std::swap(swapped.x, swapped.y);
  std::swap(swapped.input, swapped.output);
  std::swap(swapped.channels, swapped.filters);
  std::swap(swapped.weight.channel_stride, swapped.weight.strides[0]);
  swapped.bias = {};

  std::vector<Conv> phases(filters > 0 ? 1 : 0, swapped);
  for (int axis = 1; axis < conv_axes; ++axis) {
    for (const Conv& whole : std::exchange(phases, {})) {
      add_phases(whole, axis, phases);
    }
  }
  int64_t reached = 0;
  for (const Conv& phase : phases) {
    reached += product(phase.output);
  }
  if (reached < product(input)) {
    problems.push_back(swapped.without_taps());
  }
  problems.insert(problems.end(), phases.begin(), phases.end());
}

bool Conv::is_pointwise() const {
  constexpr ConvSizes ones = {1, 1, 1, 1};
  return taps == ones && stride == ones && padding == ConvSizes{} && input == output;
}

std::optional<Matmul> Conv::as_matmul() const {
  if (is_weight_gradient || is_depthwise() || !is_pointwise()) {
    return std::nullopt;
  }
  // Each image is a matrix of its own if their rows do not join, which small ones do not repay.
  constexpr int64_t least_rows = 128;
  const bool is_one = x.joined_stride(input) && y.joined_stride(output);
  const int64_t images = is_one ? 1 : output[0];
  const int64_t rows = product(output) / images;
  const std::optional<int64_t> x_stride = x.joined_stride(input, is_one ? 0 : 1);
  const std::optional<int64_t> y_stride = y.joined_stride(output, is_one ? 0 : 1);
  if (!x_stride || !y_stride || (!is_one && rows < least_rows)) {
    return std::nullopt;
  }
  const auto matrix = [&](const ConvTensor& tensor, int64_t row_stride, bool has_images) {
    return Matrix{tensor.data,
                  tensor.dtype,
                  row_stride,
                  tensor.channel_stride,
                  has_images && images > 1 ? tensor.strides[0] : 0,
                  tensor.group_stride};
  };
  return Matmul{
      .m = rows,
      .n = filters,
      .k = channels,
      .batch = {images, groups},
      .a = matrix(x, *x_stride, true),
      .b = matrix(weight, weight.strides[0], false).transposed(),
      .epilogue = {.out = matrix(y, *y_stride, true), .c = {}, .bias = matrix(bias, 0, false)}};
}

std::optional<Matmul> Conv::weight_gradient_as_matmul() const {
  const std::optional<int64_t> x_stride = x.joined_stride(input);
  const std::optional<int64_t> y_stride = y.joined_stride(output);
  if (!is_weight_gradient || is_depthwise() || !is_pointwise() || !x_stride || !y_stride) {
    return std::nullopt;
  }
  Matmul sums = {.m = filters,
                 .n = channels,
                 .k = product(output),
                 .batch = {1, groups},
                 .a = {y.data, y.dtype, y.channel_stride, *y_stride, 0, y.group_stride},
                 .b = {x.data, x.dtype, *x_stride, x.channel_stride, 0, x.group_stride},
                 .epilogue = {}};
  sums.epilogue.out = {weight.data, weight.dtype,       weight.strides[0], weight.channel_stride,
                       0,           weight.group_stride};
  return sums;
}

}  // namespace tw
