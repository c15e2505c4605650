// A convolution's result from the slices of its sums, which are added in order: see AddSlices.
#pragma once

#include "common/conv_arguments.h"
#include "portable/epilogue.h"

namespace tw::portable {

template <class Out>
struct AddConvSlices {
  using Arguments = ConvSlicesArguments;
  static constexpr int threads = Arguments::threads;

  static TW_INLINE void run(const Arguments& arguments) {
    const int64_t count = int64_t{arguments.groups} * arguments.rows * arguments.pitch;
    const int64_t index = int64_t{block_index()} * threads + thread_index();
    const auto line = static_cast<int>(index / arguments.pitch);
    const Position at = {0, line / arguments.rows, line % arguments.rows,
                         static_cast<int>(index % arguments.pitch)};
    wait_for_earlier_kernels();
    allow_next_kernel();
    if (index >= count || at.column >= arguments.channels) {
      return;
    }
    float total[1] = {};
#pragma unroll 8
    for (int slice = 0; slice < arguments.slices; ++slice) {
      total[0] += arguments.sums[slice * count + index];
    }
    if (arguments.bias.data != nullptr) {
      OutputRun<1, 0, 0>{at, 1}.add(total, 1.0F, arguments.bias);
    }
    const PlaceMatrix& out = arguments.out;
    static_cast<Out*>(out.data)[out.offset(0, at.inner, at.row, at.column)] = narrow<Out>(total[0]);
  }
};

}  // namespace tw::portable
