#include "core/dtype.h"
#include "gpu/conv_passes.h"

namespace tw::gpu {
namespace {

KernelSource add_conv_slices_kernel(DType dtype) {
  return {fmt::format("tw_add_conv_slices_{}", info(dtype).name), "portable/conv/add_slices.h",
          fmt::format("portable::AddConvSlices<{}>", info(dtype).source_name)};
}

}  // namespace

ConvSlices::ConvSlices(ConvPlanner& planner, const Conv& problem, int64_t slices, int64_t pitch) {
  const bool is_forward = !problem.is_weight_gradient;
  const ConvTensor& out = is_forward ? problem.y : problem.weight;
  const ConvSizes sizes = is_forward ? problem.output : weight_sizes(problem);
  const int64_t count = problem.groups * product(sizes) * pitch;
  arguments_ = {.sums = nullptr,
                .slices = static_cast<int>(slices),
                .groups = static_cast<int>(problem.groups),
                .rows = static_cast<int>(product(sizes)),
                .pitch = static_cast<int>(pitch),
                .channels = static_cast<int>(is_forward ? problem.filters : problem.channels),
                .bias = is_forward ? bias_matrix(problem) : Matrix{},
                .out = place_matrix(out, sizes)};
  launch_ = {.function = planner.gpu.function(add_conv_slices_kernel(out.dtype)),
             .threads = ConvSlicesArguments::threads,
             .clusters = divide_up(count, ConvSlicesArguments::threads)};
  offset_ = planner.scratch.reserve(slices * count * sizeof(float));
}

void ConvSlices::add_up(Gpu& gpu, tw_stream stream, const Scratch& scratch) const {
  ConvSlicesArguments arguments = arguments_;
  arguments.sums = reinterpret_cast<const float*>(sums(scratch));
  gpu.launch(stream, launch_, &arguments);
}

}  // namespace tw::gpu
