// A kernel's name is its family, its instruction and its loop: "avx512 bf16 windows".
#include "cpu/conv/conv.h"

#include "cpu/conv/passes.h"
#include "cpu/families.h"
#include "cpu/matmul/matmul.h"
#include "cpu/threads.h"

namespace tw::cpu {
namespace {

// The problem decides among these, so asking for one by name changes nothing.
constexpr std::array<std::string_view, 3> loops = {"windows", "depthwise", "pointwise"};

std::string_view run(const Kernels& kernels, const Conv& problem) {
  if (problem.is_depthwise()) {
    const auto pass =
        problem.is_weight_gradient ? find_depthwise_weight_gradient : convolve_depthwise;
    pass(widening_kernels(kernels, kernels.dtype), problem.by_channels());
    return loops[1];
  }
  // Matmul adds longer chains than a small weight gradient may.
  const bool takes_long_chains =
      problem.is_weight_gradient && longest_chain(kernels, problem) >= long_f32_chain;
  if (const std::optional<Matmul> plain =
          takes_long_chains ? problem.weight_gradient_as_matmul() : problem.as_matmul()) {
    matmul({.kernel = kernels.name}, *plain);
    return loops[2];
  }
  (problem.is_weight_gradient ? find_weight_gradient : convolve)(kernels, problem);
  return loops[0];
}

}  // namespace

const char* conv(const Context& context, std::span<const Conv> problems) {
  const Kernels& kernels = Request(context.kernel, loops).kernels_for(problems[0].multiplied());
  std::string_view loop;
  for (const Conv& problem : problems) {
    const std::string_view ran = run(kernels, problem);
    loop = loop.empty() || !problem.is_depthwise() ? ran : loop;
  }
  return full_name(kernels, loop);
}

const Kernels& widening_kernels(const Kernels& kernels, DType dtype) {
  return *find_kernels(dtype, std::string(kernels.family()) + " basic");
}

int workers_for_words(const Kernels& kernels, double words) {
  return workers_for(words / (2 * kernels.sizes.lanes));
}

void finish_block(const Kernels& kernels, const Conv& problem, const PlaceBlock& block,
                  int64_t group, Range filters, ConstWords sums) {
  const ConvTensor& y = problem.y;
  const ConvTensor& bias = problem.bias;
  Epilogue epilogue;
  if (bias.data != nullptr) {
    epilogue.bias = {bias.at(group, filters.first, {}), bias.dtype, 0, bias.channel_stride};
  }
  const PlaceLines lines(y, block);
  for (int64_t place = 0; place < product(block.count); place += lines.length) {
    epilogue.out = {y.at(group, filters.first, block.place(place)), y.dtype, lines.stride,
                    y.channel_stride};
    kernels.finish(epilogue, {sums.from(place, 0), DType::f32, 0, 0, lines.length, filters.count});
  }
}

ConvScratch::ConvScratch(int64_t shared_bytes, int workers, int64_t worker_bytes)
    : worker_bytes_(round_up(worker_bytes, 256)) {
  constexpr int64_t mebibyte = 1 << 20;
  shared_bytes = round_up(shared_bytes, 256);
  const int64_t bytes = shared_bytes + workers * worker_bytes_;
  if (bytes > (8 + 5 * int64_t{workers}) * mebibyte) {
    owned_ = allocate_memory(bytes);
  }
  shared_ = owned_ ? owned_.get() : scratch_memory(bytes);
  workers_ = shared_ + shared_bytes;
}

}  // namespace tw::cpu
