// The launches of the depthwise kernels.
#include <algorithm>

#include "core/dtype.h"
#include "gpu/conv_passes.h"

namespace tw::gpu {
namespace {

constexpr int threads = DepthwiseArguments::threads;
constexpr int run = DepthwiseArguments::run;

// The channels in a thread's chunk.
int width_for(const Conv& problem) {
  const int width = 16 / info(problem.multiplied()).size;
  const bool has_chunks =
      problem.channels % width == 0 && select::has_aligned_channels(problem.y, problem.channels) &&
      (problem.x.data == nullptr || select::has_aligned_channels(problem.x, problem.channels)) &&
      info(problem.y.dtype).size >= info(problem.multiplied()).size;
  return has_chunks ? width : 1;
}

ConvSizes in_runs(ConvSizes sizes) {
  sizes[width_axis] = divide_up(sizes[width_axis], run);
  return sizes;
}

// All but what depends on the direction. Threads lie side by side along whatever is contiguous.
DepthwiseArguments common_arguments(const Conv& problem, int64_t pitch, int width) {
  const int64_t chunks = problem.channels / width;
  const int64_t most = width > 1 ? 16 : 32;
  DepthwiseArguments arguments = {};
  arguments.windows = windows_of(problem, problem.x, pitch);
  arguments.y = place_matrix(problem.y, problem.output);
  arguments.across = static_cast<int>(
      problem.y.channel_stride == 1 ? divide_up(chunks, divide_up(chunks, most)) : 1);
  arguments.channels = static_cast<int>(problem.channels);
  arguments.places = static_cast<int>(product(problem.output));
  arguments.taps = as_place(problem.taps);
  return arguments;
}

ConvPass forward_pass(ConvPlanner& planner, const Conv& problem) {
  const int width = width_for(problem);
  const int64_t pitch = round_up(problem.channels, 16 / info(problem.x.dtype).size);
  const ConvInput weights =
      product(problem.taps) == 0
          ? ConvInput{}
          : planner.copies.dense(problem.weight, {problem.taps, 1, problem.channels, pitch, true});
  DepthwiseArguments arguments = common_arguments(problem, pitch, width);
  arguments.runs = place_grid(in_runs(problem.output));
  arguments.rows = static_cast<int>(product(in_runs(problem.output)));
  arguments.grid = tile_grid(divide_up(arguments.rows, threads / arguments.across),
                             divide_up(problem.channels, arguments.across * width),
                             problem.y.channel_stride == 1 ? 1 : 64, {});
  arguments.bias = bias_matrix(problem);
  const Launch launch = {
      .function = planner.gpu.function(depthwise_kernel(problem.x.dtype, problem.y.dtype, width)),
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
  constexpr int64_t least_turns = 16;  // of each thread, to repay the adding up
  const ConvInput y = planner.copies.best_form(problem.y, problem.output, problem.channels);
  problem.y = y.tensor;
  const int width = width_for(problem);
  DepthwiseArguments arguments = common_arguments(problem, problem.channels, width);
  const int64_t runs = product(in_runs(problem.taps));
  const int64_t columns = divide_up(problem.channels, arguments.across * width);
  const int64_t wanted =
      divide_up(blocks_per_processor * planner.gpu.target().processors, runs * columns);
  arguments.runs = place_grid(in_runs(problem.taps));
  arguments.rows = static_cast<int>(
      std::max(divide_up(arguments.places, wanted), least_turns * (threads / arguments.across)));
  const int64_t count = divide_up(int64_t{arguments.places}, arguments.rows);
  arguments.grid = tile_grid(runs, columns, runs, {count, 1});
  const ConvSlices slices(planner, problem, count, problem.channels);
  const Launch launch = {.function = planner.gpu.function(depthwise_weights_kernel(
                             problem.y.dtype, width, problem.x.data != nullptr)),
                         .threads = threads,
                         .shared_bytes = threads * run * width * static_cast<int>(sizeof(float)),
                         .clusters = arguments.grid.count};
  return {"", [=](Gpu& gpu, tw_stream stream, const Scratch& scratch) {
            DepthwiseArguments placed = arguments;
            placed.y.data = y.in(scratch).data;
            placed.weights = slices.sums(scratch);
            gpu.launch(stream, launch, &placed);
            slices.add_up(gpu, stream, scratch);
          }};
}

}  // namespace

KernelSource depthwise_kernel(DType dtype, DType out_dtype, int width) {
  return {fmt::format("tw_depthwise_{}", info(dtype).name), "portable/conv/depthwise.h",
          fmt::format("portable::Depthwise<{}, {}, {}>", info(dtype).source_name,
                      info(out_dtype).source_name, width)};
}

KernelSource depthwise_weights_kernel(DType dtype, int width, bool has_x) {
  return {
      fmt::format("tw_depthwise_weights_{}", info(dtype).name), "portable/conv/depthwise.h",
      fmt::format("portable::DepthwiseWeights<{}, {}, {}>", info(dtype).source_name, width, has_x)};
}

ConvPass depthwise_pass(ConvPlanner& planner, const Conv& problem) {
  return problem.is_weight_gradient ? weight_gradient_pass(planner, problem)
                                    : forward_pass(planner, problem);
}

}  // namespace tw::gpu
