#include "gpu/linear_kernels.h"

#include "common/linear_arguments.h"
#include "core/dtype.h"
#include "core/format.h"
#include "select/config_text.h"

namespace tw::gpu {
namespace {

// The instructions that read x are on the path from one kernel to the next, so they are compiled
// for its options and its length.
std::string input_source(const InputKind& input, int k, int threads) {
  if (input.chunk == 0) {
    return "F16, RowFormat{}";
  }
  constexpr std::array norm_names = {"none", "rms", "layer"};
  const int chunks = divide_up(k, threads * input.chunk);
  const int batches = divide_up(chunks, input.has_weight ? 4 : 7);  // more would spill registers
  return fmt::format(
      "{}, RowFormat{{.chunk = {}, .batch = {}, .norm = Norm::{}, .has_weight = {}, .has_bias = "
      "{}}}",
      info(input.dtype).source_name, input.chunk, divide_up(chunks, batches),
      norm_names.at(static_cast<size_t>(input.norm)), input.has_weight, input.has_bias);
}

std::string output_source(const OutputFormat& output) {
  return fmt::format(
      "OutputFormat{{.is_plain = {}, .dtype = DType::{}, .activation = Activation{{{}}}, .is_gated "
      "= {}, .has_residual = {}, .has_rope = {}}}",
      output.is_plain, info(output.dtype).name, static_cast<int>(output.activation),
      output.is_gated, output.has_residual, output.has_rope);
}

}  // namespace

KernelSource pack_weights_kernel(const WeightType& type) {
  return {fmt::format("tw_pack_{}", type.name), "portable/linear/pack.h",
          fmt::format("portable::PackWeights<{}>", type.source_name)};
}

KernelSource gather_kernel(const WeightType& type) {
  return {fmt::format("tw_gather_{}", type.name), "portable/linear/gather.h",
          fmt::format("portable::Gather<{}>", type.source_name)};
}

KernelSource prepare_kernel(const InputKind& input, int k, DType to) {
  return {"tw_linear_prepare", "portable/linear/prepare.h",
          fmt::format("portable::PrepareRows<{}, {}>",
                      input_source(input, k, PrepareArguments::threads), info(to).source_name),
          true};
}

KernelSource finish_kernel(const OutputFormat& output) {
  return {"tw_linear_finish", "portable/linear/finish.h",
          fmt::format("portable::FinishSums<{}>", output_source(output))};
}

KernelSource linear_kernel(const WeightType& type, const LinearConfig& config,
                           const InputKind& input, int k, const OutputFormat& output) {
  if (config.loop == LinearLoop::tiled) {
    return {
        fmt::format("tw_linear_tiled_{}_{}x{}", type.name, config.tile_m, config.tile_n),
        "hopper/linear/tiled.h",
        fmt::format("hopper::Tiled<{}, {}, LinearConfig{{.loop = LinearLoop::tiled, .tile_m = {}, "
                    ".tile_n = {}, .warps = {}, .stages = {}, .cluster_k = {}}}>",
                    type.source_name, output_source(output), config.tile_m, config.tile_n,
                    config.warps, config.stages, config.cluster_k),
        true};
  }
  const char* family = select::loop_name(config.family);
  return {fmt::format("tw_linear_stream_{}", type.name), fmt::format("{}/linear/stream.h", family),
          fmt::format("{}::Stream<{}, {}, {}, LinearConfig{{.family = MainLoop::{}, .warps = {}, "
                      ".stages = {}}}>",
                      family, type.source_name, input_source(input, k, 32 * config.warps),
                      output_source(output), family, config.warps, config.stages),
          true};
}

}  // namespace tw::gpu
