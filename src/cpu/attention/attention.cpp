#include "cpu/attention/attention.h"

#include "cpu/attention/passes.h"
#include "cpu/families.h"

namespace tw::cpu {
namespace {

// Each of the three ops takes the others' names, so that one context serves them all.
enum : size_t { tiled, streamed, merge };
constexpr std::array<std::string_view, 3> loop_names = {"tiled", "stream", "merge"};

}  // namespace

const char* attention(const Context& context, const Attention& problem) {
  const Request request(context.kernel, loop_names);
  const Kernels& kernels = request.kernels_for(problem.q.dtype);
  const bool has_streamed = run_forward(kernels, problem, request.loop != tiled);
  return full_name(kernels, loop_names[has_streamed ? streamed : tiled]);
}

const char* attention_backward(const Context& context, const AttentionBackward& problem) {
  const Kernels& kernels = Request(context.kernel, loop_names).kernels_for(problem.forward.q.dtype);
  run_backward(kernels, problem);
  return full_name(kernels, loop_names[tiled]);
}

const char* attention_merge(const Context& context, const AttentionMerge& problem) {
  const Kernels& kernels = Request(context.kernel, loop_names).kernels_for(problem.out.dtype);
  run_merge(kernels, problem);
  return full_name(kernels, loop_names[merge]);
}

}  // namespace tw::cpu
