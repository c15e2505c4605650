// The launches that serve one convolution problem.
#pragma once

#include <functional>

#include "gpu/conv_tensors.h"
#include "select/conv_pick.h"

namespace tw::gpu {

// What the passes of one call share while they are planned.
struct ConvPlanner {
  Gpu& gpu;
  std::string_view kernel;
  ScratchLayout scratch = {};
  ConvCopies copies = {gpu, scratch};
};

// A pass has its kernels and has reserved its memory, so queueing it cannot fail for want of them.
struct ConvPass {
  std::string name;  // of its main loop, if it has one
  std::function<void(Gpu&, tw_stream, const Scratch&)> queue;
};

ConvPass windows_pass(ConvPlanner& planner, const Conv& problem);

bool suits_pointwise_pass(const Conv& problem);
ConvPass pointwise_pass(ConvPlanner& planner, const Conv& problem);

// Takes Conv::by_channels.
ConvPass depthwise_pass(ConvPlanner& planner, const Conv& problem);

// The f32 sums of a split K, and their way out. They are [slices, groups, filters, taps, pitch] for
// a weight gradient, and else [slices, groups, places, pitch].
class ConvSlices {
 public:
  ConvSlices(ConvPlanner& planner, const Conv& problem, int64_t slices, int64_t pitch);

  [[nodiscard]] char* sums(const Scratch& scratch) const { return scratch.data() + offset_; }
  void add_up(Gpu& gpu, tw_stream stream, const Scratch& scratch) const;

 private:
  ConvSlicesArguments arguments_;
  Launch launch_;
  size_t offset_;
};

KernelSource windows_kernel(const select::GemmPlan& plan);
KernelSource depthwise_kernel(DType dtype, DType out_dtype, const DepthwiseConfig& config);
KernelSource depthwise_weights_kernel(DType dtype, const DepthwiseConfig& config, bool has_x);

}  // namespace tw::gpu
