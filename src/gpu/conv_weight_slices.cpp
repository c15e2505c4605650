#include "core/dtype.h"
#include "gpu/conv_passes.h"

namespace tw::gpu {

KernelSource add_weights_kernel(DType dtype) {
  return {fmt::format("tw_add_weights_{}", info(dtype).name), "portable/conv/add_weights.h",
          fmt::format("portable::AddWeights<{}>", info(dtype).source_name)};
}

WeightSlices::WeightSlices(ConvPlanner& planner, const Conv& problem, int64_t slices,
                           int64_t pitch) {
  const ConvSizes sizes = weight_sizes(problem);
  const int64_t count = problem.groups * product(sizes) * pitch;
  arguments_ = {.sums = nullptr,
                .slices = static_cast<int>(slices),
                .groups = static_cast<int>(problem.groups),
                .rows = static_cast<int>(product(sizes)),
                .pitch = static_cast<int>(pitch),
                .channels = static_cast<int>(problem.channels),
                .weights = place_matrix(problem.weight, sizes)};
  launch_ = {.function = planner.gpu.function(add_weights_kernel(problem.weight.dtype)),
             .threads = AddWeightsArguments::threads,
             .clusters = divide_up(count, AddWeightsArguments::threads)};
  offset_ = planner.scratch.reserve(slices * count * sizeof(float));
}

void WeightSlices::add_up(Gpu& gpu, tw_stream stream, const Scratch& scratch) const {
  AddWeightsArguments arguments = arguments_;
  arguments.sums = reinterpret_cast<const float*>(sums(scratch));
  gpu.launch(stream, launch_, &arguments);
}

}  // namespace tw::gpu
