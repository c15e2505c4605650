// The C functions of convolution, and the one check of their arguments.
#include "tilewright/conv.h"

#include <algorithm>
#include <cstdlib>

#include "api/boundary.h"
#include "api/operands.h"
#include "common/arithmetic.h"
#include "core/conv.h"
#include "core/device.h"

namespace tw::api {
namespace {

constexpr int64_t limit = TW_MAX_CONV_SIZE;

void require_within(int64_t value, const char* name, int axis, int64_t least) {
  if (value < least || value > limit) {
    fail(TW_ERROR_ARGUMENT, "{}[{}] is {}; expected {} to {}", name, axis, value, least, limit);
  }
}

// Counted as a real number, which cannot wrap.
void require_few(const ConvSizes& sizes, int64_t factor, const char* what) {
  auto count = static_cast<double>(factor);
  for (const int64_t size : sizes) {
    count *= static_cast<double>(std::max<int64_t>(size, 1));
  }
  if (count > limit) {
    fail(TW_ERROR_ARGUMENT, "{} come to {}; expected at most {}", what, count, limit);
  }
}

void read_channels(const tw_conv_args& args, const Tensor& x, const Tensor& weight, Conv& problem) {
  const int64_t channels = x.shape()[1];
  const int64_t filters = weight.shape()[0];
  require_within(channels, "x.shape", 1, 0);
  require_within(filters, "weight.shape", 0, 0);
  if (args.groups < 1 || channels % args.groups != 0 || filters % args.groups != 0) {
    fail(TW_ERROR_ARGUMENT, "groups is {}; expected a divisor of x's {} channels and weight's {}",
         args.groups, channels, filters);
  }
  problem.groups = args.groups;
  problem.channels = channels / args.groups;
  problem.filters = filters / args.groups;
  if (weight.shape()[1] != problem.channels) {
    fail(TW_ERROR_ARGUMENT, "weight has shape {}; expected {} on axis 1, for x of {} in {} groups",
         shape_text(weight.shape()), problem.channels, shape_text(x.shape()), args.groups);
  }
}

void read_axis(const tw_conv_args& args, int index, Conv& problem) {
  const int axis = conv_axes - (args.x->rank - 2) + index;
  const int64_t size = args.x->shape[2 + index];
  const int64_t taps = args.weight->shape[2 + index];
  require_within(size, "x.shape", 2 + index, 1);
  require_within(taps, "weight.shape", 2 + index, 1);
  require_within(args.stride[index], "stride", index, 1);
  require_within(args.dilation[index], "dilation", index, 1);
  require_within(args.padding_before[index], "padding_before", index, 0);
  require_within(args.padding_after[index], "padding_after", index, 0);
  const int64_t padded = size + args.padding_before[index] + args.padding_after[index];
  const int64_t window = (taps - 1) * args.dilation[index] + 1;
  if (padded < window || padded > limit) {
    fail(TW_ERROR_ARGUMENT,
         "x has {} places along axis {} with its padding; expected from the window's {} to {}",
         padded, 2 + index, window, limit);
  }
  problem.input[axis] = size;
  problem.output[axis] = (padded - window) / args.stride[index] + 1;
  problem.taps[axis] = taps;
  problem.stride[axis] = args.stride[index];
  problem.dilation[axis] = taps > 1 ? args.dilation[index] : 1;
  problem.padding[axis] = args.padding_before[index];
}

// All of the problem but its tensors.
Conv read_sizes(const tw_conv_args& args) {
  const Tensor x(args.x, "x");
  const Tensor weight(args.weight, "weight");
  x.require_float();
  weight.require_type(x.dtype());
  if (x.rank() < 3 || x.rank() > 2 + TW_MAX_CONV_AXES || weight.rank() != x.rank()) {
    fail(TW_ERROR_ARGUMENT,
         "x has shape {} and weight {}; expected [N, C, ...] and [O, C / groups, ...], both with "
         "1, 2 or 3 more axes",
         shape_text(x.shape()), shape_text(weight.shape()));
  }
  Conv problem;
  read_channels(args, x, weight, problem);
  problem.input[0] = problem.output[0] = x.shape()[0];
  for (int index = 0; index < x.rank() - 2; ++index) {
    read_axis(args, index, problem);
  }
  require_few(problem.input, 1, "the positions of x");
  require_few(problem.output, 1, "the positions of out");
  require_few(problem.taps, round_up(std::max<int64_t>({x.shape()[1], weight.shape()[0], 1}), 64),
              "the taps times the channels");
  problem.x.dtype = x.dtype();
  return problem;
}

std::vector<int64_t> output_shape(const Conv& problem, int rank) {
  std::vector<int64_t> shape = {problem.output[0], problem.groups * problem.filters};
  shape.insert(shape.end(), problem.output.end() - (rank - 2), problem.output.end());
  return shape;
}

// Reads the tensors of one call. As in a Matmul, an axis of size 1 gets a stride of 0.
class Reader {
 public:
  Reader(const Conv& problem, tw_device device) : groups_(problem.groups), operands_(device) {}

  ConvTensor image(const tw_tensor* view, const char* name, Shape shape, Access access) {
    ConvTensor tensor = read(view, name, shape, access);
    tensor.group_stride = cut_into_groups(tensor.channel_stride, shape[1]);
    return tensor;
  }

  ConvTensor weight(const tw_tensor* view, const char* name, Shape shape, Access access) {
    ConvTensor tensor = read(view, name, shape, access);
    tensor.group_stride = cut_into_groups(tensor.strides[0], shape[0]);
    return tensor;
  }

  ConvTensor bias(const tw_tensor* view, const char* name, int64_t size, Access access) {
    ConvTensor tensor = weight(view, name, std::array{size}, access);
    std::swap(tensor.channel_stride, tensor.strides[0]);
    return tensor;
  }

 private:
  ConvTensor read(const tw_tensor* view, const char* name, Shape shape, Access access) {
    const Tensor tensor = operands_.add(view, name, access);
    tensor.require_float();
    tensor.require_shape(shape);
    const int rank = tensor.rank();
    ConvTensor read = {.data = tensor.data(),
                       .dtype = tensor.dtype(),
                       .channel_stride = rank > 1 ? tensor.stride_from_end(rank - 2) : 0,
                       .strides = {tensor.stride_from_end(rank - 1)}};
    for (int from_end = 0; from_end < rank - 2; ++from_end) {
      read.strides[width_axis - from_end] = tensor.stride_from_end(from_end);
    }
    return read;
  }

  // Returns the stride of the groups.
  int64_t cut_into_groups(int64_t& stride, int64_t size) const {
    const int64_t group_stride = groups_ > 1 ? stride * (size / groups_) : 0;
    stride = size > groups_ ? stride : 0;
    return group_stride;
  }

  int64_t groups_;
  Operands operands_;
};

Shape shape_of(const tw_tensor* view) {
  return {view->shape, static_cast<size_t>(view->rank)};
}

void run(const Call& call, const char* op, const tw_conv_args& args,
         const std::vector<Conv>& problems) {
  const char* kernel =
      problems.empty() ? "none" : backend_for(call.device).conv(call.context, problems);
  set_last_kernel(kernel);
  if (is_logging()) {
    fmt::print(stderr, "tilewright: {} device={} dtype={} x={} weight={} stride={} -> {}\n", op,
               device_name(call.device), info(DType{args.x->dtype}).name,
               shape_text(shape_of(args.x)), shape_text(shape_of(args.weight)),
               shape_text(Shape(args.stride).first(args.x->rank - 2)), kernel);
  }
}

void forward(const tw_context* context, const tw_conv_args& args) {
  Conv problem = read_sizes(args);
  const Call call = read_context(context, args.x->device);
  Reader reader(problem, call.device);
  problem.x = reader.image(args.x, "x", shape_of(args.x), Access::read);
  problem.weight = reader.weight(args.weight, "weight", shape_of(args.weight), Access::read);
  if (args.bias != nullptr) {
    problem.bias = reader.bias(args.bias, "bias", args.weight->shape[0], Access::read);
  }
  problem.y = reader.image(args.out, "out", output_shape(problem, args.x->rank), Access::write);
  std::vector<Conv> problems;
  if (problem.output[0] > 0 && problem.filters > 0) {
    problems.push_back(problem.channels > 0 ? problem.without_gaps() : problem.without_taps());
  }
  run(call, "conv", args, problems);
}

void backward(const tw_context* context, const tw_conv_backward_args& args) {
  const tw_conv_args& forward = require_struct(args.forward, "forward");
  Conv sizes = read_sizes(forward);
  Tensor(args.d_out, "d_out").require_type(sizes.x.dtype);
  const Call call = read_context(context, args.d_out->device);
  const Shape x_shape = shape_of(forward.x);
  const Shape weight_shape = shape_of(forward.weight);
  Reader reader(sizes, call.device);
  sizes.y = reader.image(args.d_out, "d_out", output_shape(sizes, forward.x->rank), Access::read);
  std::vector<Conv> problems;
  if (args.d_x != nullptr) {
    Conv problem = sizes;
    problem.weight = reader.weight(forward.weight, "weight", weight_shape, Access::read);
    problem.x = reader.image(args.d_x, "d_x", x_shape, Access::write);
    if (problem.input[0] > 0 && problem.channels > 0) {
      problem.add_input_gradient(problems);
    }
  }
  if (args.d_weight != nullptr) {
    Conv problem = sizes;
    problem.is_weight_gradient = true;
    problem.x = reader.image(forward.x, "x", x_shape, Access::read);
    problem.weight = reader.weight(args.d_weight, "d_weight", weight_shape, Access::write);
    if (problem.filters > 0 && problem.channels > 0) {
      problems.push_back(problem.without_gaps());
    }
  }
  if (args.d_bias != nullptr) {
    sizes.bias = reader.bias(args.d_bias, "d_bias", weight_shape[0], Access::write);
    if (sizes.filters > 0) {
      problems.push_back(sizes.bias_gradient());
    }
  }
  run(call, "conv_backward", forward, problems);
}

// Whether the channels are closer together than the places along some spatial axis.
bool has_channels_last(const tw_tensor& tensor) {
  for (int axis = tensor.rank - 1; axis >= 2 && tensor.shape[1] > 1; --axis) {
    if (tensor.shape[axis] > 1) {
      return tensor.strides[1] == 1 && std::abs(tensor.strides[axis]) > 1;
    }
  }
  return false;
}

tw_tensor describe_output(const tw_conv_args& args) {
  const Conv problem = read_sizes(args);
  const int rank = args.x->rank;
  tw_tensor out =
      dense_tensor(nullptr, problem.x.dtype, args.x->device, output_shape(problem, rank));
  if (has_channels_last(*args.x) || has_channels_last(*args.weight)) {
    out.strides[1] = 1;
    for (int axis = 2; axis < rank; ++axis) {
      out.strides[axis] *= std::max<int64_t>(out.shape[1], 1);
    }
  }
  return out;
}

}  // namespace
}  // namespace tw::api

tw_conv_args tw_default_conv_args(const tw_tensor* x, const tw_tensor* weight,
                                  const tw_tensor* out) {
  tw_conv_args args = {};
  args.struct_size = sizeof(args);
  args.x = x;
  args.weight = weight;
  args.out = out;
  std::ranges::fill(args.stride, 1);
  std::ranges::fill(args.dilation, 1);
  args.groups = 1;
  return args;
}

tw_conv_backward_args tw_default_conv_backward_args(const tw_conv_args* forward,
                                                    const tw_tensor* d_out) {
  tw_conv_backward_args args = {};
  args.struct_size = sizeof(args);
  args.forward = forward;
  args.d_out = d_out;
  return args;
}

tw_status tw_conv(const tw_context* context, const tw_conv_args* args) {
  using namespace tw::api;
  return guard([&] { forward(context, require_struct(args, "args")); });
}

tw_status tw_conv_backward(const tw_context* context, const tw_conv_backward_args* args) {
  using namespace tw::api;
  return guard([&] { backward(context, require_struct(args, "args")); });
}

tw_status tw_conv_output(const tw_conv_args* args, tw_tensor* out) {
  using namespace tw::api;
  return guard(
      [&] { require_pointer(out, "out") = describe_output(require_struct(args, "args")); });
}
