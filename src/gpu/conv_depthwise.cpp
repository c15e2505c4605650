// The launches of the depthwise kernels.
#include <algorithm>

#include "core/dtype.h"
#include "gpu/conv_passes.h"

namespace tw::gpu {
namespace {

constexpr int threads = DepthwiseConfig::threads;
constexpr int height_axis = width_axis - 1;

// The channels in a thread's chunk. Eight of 16 bits would leave registers for too few warps.
int width_for(const Conv& problem) {
  constexpr int width = 4;
  const bool has_chunks =
      problem.channels % width == 0 && select::has_aligned_channels(problem.y, problem.channels) &&
      (problem.x.data == nullptr || select::has_aligned_channels(problem.x, problem.channels)) &&
      info(problem.y.dtype).size >= info(problem.multiplied()).size;
  return has_chunks ? width : 1;
}

// Runs go down the height, so that the lanes of a warp lie along the width. An image that is too
// low for that, as one of a single axis is, swaps the two.
Conv upright(Conv problem) {
  if (problem.output[height_axis] < std::min<int64_t>(problem.output[width_axis], 4)) {
    for (ConvSizes* sizes :
         {&problem.input, &problem.output, &problem.taps, &problem.stride, &problem.dilation,
          &problem.padding, &problem.x.strides, &problem.weight.strides, &problem.y.strides}) {
      std::swap((*sizes)[height_axis], (*sizes)[width_axis]);
    }
  }
  return problem;
}

DepthwiseConfig config_for(const Conv& problem) {
  DepthwiseConfig config = {.width = width_for(problem)};
  if (problem.y.strides[height_axis] != 1 &&
      (config.width == 1 || problem.stride[height_axis] == 1)) {
    config.length = 8;
  }
  const int64_t taps = problem.taps[height_axis];
  if (taps > 1 && taps <= 7 && problem.dilation[height_axis] == 1 &&
      problem.stride[height_axis] <= 2) {
    config.taps = static_cast<int>(taps);
    config.stride = static_cast<int>(problem.stride[height_axis]);
  }
  return config;
}

ConvSizes in_runs(ConvSizes sizes, int length) {
  sizes[height_axis] = divide_up(sizes[height_axis], length);
  return sizes;
}

// All but what depends on the direction. Threads lie side by side along whatever is contiguous.
DepthwiseArguments common_arguments(const Conv& problem, int64_t pitch,
                                    const DepthwiseConfig& config) {
  const int64_t chunks = problem.channels / config.width;
  DepthwiseArguments arguments = {};
  arguments.windows = windows_of(problem, problem.x, pitch);
  arguments.y = place_matrix(problem.y, problem.output);
  arguments.runs = place_grid(in_runs(problem.output, config.length));
  arguments.run_count = static_cast<int>(product(in_runs(problem.output, config.length)));
  arguments.across = static_cast<int>(
      problem.y.channel_stride == 1 ? divide_up(chunks, divide_up(chunks, 32)) : 1);
  arguments.channels = static_cast<int>(problem.channels);
  arguments.taps = as_place(problem.taps);
  return arguments;
}

ConvPass forward_pass(ConvPlanner& planner, const Conv& problem) {
  const DepthwiseConfig config = config_for(problem);
  const int64_t pitch = round_up(problem.channels, 16 / info(problem.x.dtype).size);
  const ConvInput weights =
      product(problem.taps) == 0
          ? ConvInput{}
          : planner.copies.dense(problem.weight, {problem.taps, 1, problem.channels, pitch, true});
  DepthwiseArguments arguments = common_arguments(problem, pitch, config);
  arguments.grid = tile_grid(divide_up(arguments.run_count, threads / arguments.across),
                             divide_up(problem.channels, arguments.across * config.width),
                             problem.y.channel_stride == 1 ? 1 : 64, {});
  arguments.bias = bias_matrix(problem);
  const Launch launch = {
      .function = planner.gpu.function(depthwise_kernel(problem.x.dtype, problem.y.dtype, config)),
      .threads = threads,
      .clusters = arguments.grid.count};
  return {"", [=](Gpu& gpu, tw_stream stream, const Scratch& scratch) {
            DepthwiseArguments placed = arguments;
            placed.weights = weights.in(scratch).data;
            gpu.launch(stream, launch, &placed);
          }};
}

ConvPass weight_gradient_pass(ConvPlanner& planner, Conv problem) {
  constexpr int64_t blocks_per_processor = 8;
  constexpr int64_t least_turns = 4;  // of each thread, to repay the adding up
  const ConvInput y = planner.copies.best_form(problem.y, problem.output, problem.channels);
  problem.y = y.tensor;
  problem = upright(problem);
  const DepthwiseConfig config = config_for(problem);
  DepthwiseArguments arguments = common_arguments(problem, problem.channels, config);
  const int64_t tap_runs = product(in_runs(problem.taps, config.taps));
  const int64_t columns = divide_up(problem.channels, arguments.across * config.width);
  const int64_t wanted =
      divide_up(blocks_per_processor * planner.gpu.target().processors, tap_runs * columns);
  arguments.tap_runs = place_grid(in_runs(problem.taps, config.taps));
  arguments.slice_runs = static_cast<int>(
      std::max(divide_up(arguments.run_count, wanted), least_turns * (threads / arguments.across)));
  const int64_t count = divide_up(int64_t{arguments.run_count}, arguments.slice_runs);
  arguments.grid = tile_grid(tap_runs, columns, tap_runs, {count, 1});
  const ConvSlices slices(planner, problem, count, problem.channels);
  const Launch launch = {
      .function = planner.gpu.function(
          depthwise_weights_kernel(problem.y.dtype, config, problem.x.data != nullptr)),
      .threads = threads,
      .shared_bytes = threads * config.taps * config.width * static_cast<int>(sizeof(float)),
      .clusters = arguments.grid.count};
  return {"", [=](Gpu& gpu, tw_stream stream, const Scratch& scratch) {
            DepthwiseArguments placed = arguments;
            placed.y.data = y.in(scratch).data;
            placed.weights = slices.sums(scratch);
            gpu.launch(stream, launch, &placed);
            slices.add_up(gpu, stream, scratch);
          }};
}

std::string source_of(const DepthwiseConfig& config) {
  return fmt::format("DepthwiseConfig{{.width = {}, .length = {}, .taps = {}, .stride = {}}}",
                     config.width, config.length, config.taps, config.stride);
}

}  // namespace

KernelSource depthwise_kernel(DType dtype, DType out_dtype, const DepthwiseConfig& config) {
  return {fmt::format("tw_depthwise_{}", info(dtype).name), "portable/conv/depthwise.h",
          fmt::format("portable::Depthwise<{}, {}, {}>", info(dtype).source_name,
                      info(out_dtype).source_name, source_of(config))};
}

KernelSource depthwise_weights_kernel(DType dtype, const DepthwiseConfig& config, bool has_x) {
  return {fmt::format("tw_depthwise_weights_{}", info(dtype).name), "portable/conv/depthwise.h",
          fmt::format("portable::DepthwiseWeights<{}, {}, {}>", info(dtype).source_name,
                      source_of(config), has_x)};
}

ConvPass depthwise_pass(ConvPlanner& planner, const Conv& problem) {
  return problem.is_weight_gradient ? weight_gradient_pass(planner, problem)
                                    : forward_pass(planner, upright(problem));
}

}  // namespace tw::gpu
