// A convolution on a GPU. Kernels and scratch memory are in hand before the first launch.
#include <algorithm>

#include "gpu/conv_passes.h"
#include "select/config_text.h"

namespace tw::gpu {
namespace {

constexpr std::string_view depthwise_name = "portable depthwise";

ConvPass plan_pass(ConvPlanner& planner, const Conv& problem) {
  if (product(problem.output) == 0) {
    const Conv empty = problem.is_depthwise() ? problem.by_channels() : problem;
    const ConvSlices none(planner, empty, 0, empty.channels);
    return {"", [none](Gpu& gpu, tw_stream stream, const Scratch& scratch) {
              none.add_up(gpu, stream, scratch);
            }};
  }
  if (problem.is_depthwise()) {
    return depthwise_pass(planner, problem.by_channels());
  }
  return (suits_pointwise_pass(problem) ? pointwise_pass : windows_pass)(planner, problem);
}

}  // namespace

// The call is named after its last main loop.
const char* Gpu::conv(const Context& context, std::span<const Conv> problems) {
  report_fault();
  const std::string_view kernel = context.kernel == depthwise_name ? "portable" : context.kernel;
  const char* family = select::loop_name(select::parse_loop(kernel, target()));
  // A matmul gets its own kernels and memory, and may fail to, so it can only come first.
  const std::optional<Matmul> plain = problems.front().as_matmul();
  ConvPlanner planner = {*this, kernel};
  std::vector<ConvPass> passes;
  std::string name;
  for (const Conv& problem : problems.subspan(plain ? 1 : 0)) {
    passes.push_back(plan_pass(planner, problem));
    name = passes.back().name.empty() ? name : passes.back().name;
  }
  const Scratch scratch(*this, context, planner.scratch.bytes());
  if (plain) {
    const bool takes_config = name.empty() || kernel.empty();
    const char* served =
        matmul({context.stream, context.allocator, takes_config ? kernel : family}, *plain);
    name = name.empty() ? served : name;
  }
  planner.copies.run(context.stream, scratch);
  for (const ConvPass& pass : passes) {
    pass.queue(*this, context.stream, scratch);
  }
  thread_local std::string last_name;
  last_name = name.empty() ? depthwise_name : name;
  return last_name.c_str();
}

TensorMap Gpu::window_map(const WindowedTensor& /*tensor*/) {
  fail(TW_ERROR_INTERNAL, "{} has no TMA unit", describe().name);
}

}  // namespace tw::gpu
