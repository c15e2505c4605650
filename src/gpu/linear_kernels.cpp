#include "gpu/linear_kernels.h"

#include <fmt/format.h>

#include "core/dtype.h"
#include "select/config_text.h"

namespace tw::gpu {
namespace {

std::string input_source(const InputKind& input) {
  return fmt::format("{}, RowFormat{{.chunk = {}, .has_norm = {}}}", info(input.dtype).source_name,
                     input.chunk, input.has_norm);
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

KernelSource prepare_kernel(const InputKind& input, DType to) {
  return {"tw_linear_prepare", "portable/linear/prepare.h",
          fmt::format("portable::PrepareRows<{}, {}>", input_source(input), info(to).source_name)};
}

KernelSource finish_kernel() {
  return {"tw_linear_finish", "portable/linear/finish.h", "portable::FinishSums"};
}

KernelSource linear_kernel(const WeightType& type, const LinearConfig& config,
                           const InputKind& input) {
  if (config.loop == LinearLoop::tiled) {
    return {fmt::format("tw_linear_tiled_{}_{}x{}", type.name, config.tile_m, config.tile_n),
            "hopper/linear/tiled.h",
            fmt::format("hopper::Tiled<{}, LinearConfig{{.loop = LinearLoop::tiled, .tile_m = {}, "
                        ".tile_n = {}, .warps = {}}}>",
                        type.source_name, config.tile_m, config.tile_n, config.warps)};
  }
  const char* family = select::loop_name(config.family);
  return {fmt::format("tw_linear_stream_{}", type.name), fmt::format("{}/linear/stream.h", family),
          fmt::format("{}::Stream<{}, {}, LinearConfig{{.warps = {}, .stages = {}}}>", family,
                      type.source_name, input_source(input), config.warps, config.stages)};
}

}  // namespace tw::gpu
