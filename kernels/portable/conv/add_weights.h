// A weight gradient from the slices of its sums, which are added in order: see AddSlices.
#pragma once

#include "common/conv_arguments.h"

namespace tw::portable {

template <class Out>
struct AddWeights {
  using Arguments = AddWeightsArguments;
  static constexpr int threads = Arguments::threads;

  static TW_INLINE void run(const Arguments& arguments) {
    const int64_t count = int64_t{arguments.groups} * arguments.rows * arguments.pitch;
    const int64_t index = int64_t{block_index()} * threads + thread_index();
    const auto line = static_cast<int>(index / arguments.pitch);
    const auto channel = static_cast<int>(index % arguments.pitch);
    wait_for_earlier_kernels();
    allow_next_kernel();
    if (index >= count || channel >= arguments.channels) {
      return;
    }
    float total = 0;
#pragma unroll 8
    for (int slice = 0; slice < arguments.slices; ++slice) {
      total += arguments.sums[slice * count + index];
    }
    const PlaceMatrix& weights = arguments.weights;
    const int64_t offset = weights.offset(0, line / arguments.rows, line % arguments.rows, channel);
    static_cast<Out*>(weights.data)[offset] = narrow<Out>(total);
  }
};

}  // namespace tw::portable
