// Convolution. The library needs none of the caller's scratch buffers.
#include "tensorcore/conv.h"

#include "call.h"
#include "tilewright/conv.h"

using namespace tc;

namespace {

struct Axis {
  int64_t size;
  int64_t taps;
  int64_t padding;
  int64_t stride;
  int64_t windows;

  [[nodiscard]] bool is_valid() const {
    const int64_t room = size + 2 * padding - taps;
    return size > 0 && taps > 0 && padding >= 0 && stride > 0 && room >= 0 &&
           windows == room / stride + 1;
  }
};

struct Geometry {
  int64_t batch;
  int64_t channels;
  int64_t filters;
  Axis down;
  Axis across;
};

// Which of the three tensors is written: y itself, or the gradient of another.
enum class Pass { forward, to_x, to_weights };

tc_status_t convolve(tc_context* context, Pass pass, const Geometry& shape,
                     const std::array<const tc_buffer*, 3>& tensors, const tc_buffer* bias,
                     const tc_buffer* scratch) {
  return run(context, [&](Call& call) {
    const Axis& down = shape.down;
    const Axis& across = shape.across;
    given(scratch);
    require(shape.batch > 0 && shape.channels > 0 && shape.filters > 0 && down.is_valid() &&
                across.is_valid(),
            "the convolution's sizes do not fit", TC_ERR_INVALID_SHAPE);
    const auto view = [&](const tc_buffer* buffer, Pass writer, Sizes sizes) {
      return pass == writer ? call.write(buffer, TW_F16, sizes) : call.read(buffer, TW_F16, sizes);
    };
    tw_conv_args args = tw_default_conv_args(
        view(tensors[0], Pass::to_x, {shape.batch, shape.channels, down.size, across.size}),
        view(tensors[1], Pass::to_weights, {shape.filters, shape.channels, down.taps, across.taps}),
        view(tensors[2], Pass::forward,
             {shape.batch, shape.filters, down.windows, across.windows}));
    args.bias = bias == nullptr ? nullptr : call.read(bias, TW_F16, {shape.filters});
    args.stride[0] = down.stride;
    args.stride[1] = across.stride;
    args.padding_before[0] = args.padding_after[0] = down.padding;
    args.padding_before[1] = args.padding_after[1] = across.padding;
    if (pass == Pass::forward) {
      check(tw_conv(call.context(), &args));
      return;
    }
    tw_conv_backward_args backward = tw_default_conv_backward_args(&args, args.out);
    backward.d_x = pass == Pass::to_x ? args.x : nullptr;
    backward.d_weight = pass == Pass::to_weights ? args.weight : nullptr;
    check(tw_conv_backward(call.context(), &backward));
  });
}

}  // namespace

tc_status_t tc_conv2d_forward(tc_context* context, const tc_buffer* x, const tc_buffer* weights,
                              const tc_buffer* bias, tc_buffer* y, tc_buffer* scratch, int batch,
                              int channels, int filters, int height, int width, int filter_height,
                              int filter_width, int pad_y, int pad_x, int stride_y, int stride_x,
                              int out_height, int out_width) {
  const Geometry shape = {batch,
                          channels,
                          filters,
                          {height, filter_height, pad_y, stride_y, out_height},
                          {width, filter_width, pad_x, stride_x, out_width}};
  return convolve(context, Pass::forward, shape, {x, weights, y}, bias, scratch);
}

tc_status_t tc_conv2d_backward_input(tc_context* context, const tc_buffer* d_y,
                                     const tc_buffer* weights, tc_buffer* d_x, tc_buffer* scratch,
                                     tc_buffer* /*more_scratch*/, int batch, int channels,
                                     int filters, int height, int width, int filter_height,
                                     int filter_width, int pad_y, int pad_x, int stride_y,
                                     int stride_x, int out_height, int out_width) {
  const Geometry shape = {batch,
                          channels,
                          filters,
                          {height, filter_height, pad_y, stride_y, out_height},
                          {width, filter_width, pad_x, stride_x, out_width}};
  return convolve(context, Pass::to_x, shape, {d_x, weights, d_y}, nullptr, scratch);
}

tc_status_t tc_conv2d_backward_weight(tc_context* context, const tc_buffer* x, const tc_buffer* d_y,
                                      tc_buffer* d_weights, tc_buffer* scratch, int batch,
                                      int channels, int filters, int height, int width,
                                      int filter_height, int filter_width, int pad_y, int pad_x,
                                      int stride_y, int stride_x, int out_height, int out_width) {
  const Geometry shape = {batch,
                          channels,
                          filters,
                          {height, filter_height, pad_y, stride_y, out_height},
                          {width, filter_width, pad_x, stride_x, out_width}};
  return convolve(context, Pass::to_weights, shape, {x, d_weights, d_y}, nullptr, scratch);
}
