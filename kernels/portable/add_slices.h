// out = epilogue(the sum of the slices of a split K), one thread per output.
//
// The slices are added in order, so the result is the same on every run. With no slices at all this
// is the whole of a matmul whose K is 0.
#pragma once

#include "portable/finisher.h"

namespace tw::portable {

template <class Sum, class Out, GemmFinish finish>
struct AddSlices {
  using Arguments = WithExtras<AddSlicesArguments, finish == GemmFinish::whole>;
  static constexpr int threads = AddSlicesArguments::threads;

  static TW_INLINE void run(const Arguments& all) {
    const AddSlicesArguments& arguments = all.basic;
    const Output& output = arguments.output;
    const int64_t count = arguments.batch.outer * arguments.batch.inner * output.m * output.n;
    const auto* sums = static_cast<const Sum*>(arguments.sums);
    wait_for_earlier_kernels();
    allow_next_kernel();
    if (all.extras() != nullptr && !all.extras()->condition.holds()) {
      return;
    }
    Finisher<Out, GemmLayout{.finish = finish}> finisher(output, all.extras());
    for (int64_t index = int64_t{block_index()} * threads + thread_index(); index < count;
         index += int64_t{block_count()} * threads) {
      Sum total[1] = {};
#pragma unroll 16
      for (int slice = 0; slice < arguments.slices; ++slice) {
        total[0] = add_sums(total[0], sums[slice * count + index]);
      }
      const int64_t matrix = index / output.n / output.m;
      const Position place = {static_cast<int>(matrix / arguments.batch.inner),
                              static_cast<int>(matrix % arguments.batch.inner),
                              static_cast<int>(index / output.n % output.m),
                              static_cast<int>(index % output.n)};
      finisher.finish(OutputRun<1, 0, 0>{place, 1}, total);
    }
    finisher.close();
  }
};

}  // namespace tw::portable
