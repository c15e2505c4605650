// Stored weights in a GPU's memory.
#pragma once

#include "common/linear_arguments.h"
#include "gpu/gpu.h"

namespace tw::gpu {

struct WeightsOnGpu final : PackedWeights {
  using PackedWeights::PackedWeights;

  std::shared_ptr<void> memory;
  TiledWeights tiled = {};
};

// Queues the gather_kernel `kernel`.
void gather(Gpu& gpu, tw_stream stream, Function kernel, const GatherArguments& arguments);

}  // namespace tw::gpu
