// A warp's way from sums to outputs, through as much of the epilogue as the kernel has code for.
#pragma once

#include "common/gemm_extras.h"
#include "portable/epilogue.h"
#include "portable/lanes.h"

namespace tw {

template <class Out, GemmLayout layout>
class Finisher {
 public:
  TW_INLINE Finisher(const Output& output, const GemmExtras* extras)
      : output_(output), extras_(extras) {}

  // Best called while there is something else to wait for.
  TW_INLINE void prepare() const {
    warm(output_);
    if constexpr (is_whole) {
      warm(extras_->rare);
    }
  }

  template <class Sum, int rows, int columns>
  TW_INLINE void finish(const Patch<Sum, rows, columns>& patch, const Position& corner) {
    const auto finish_each = [&](const auto& run, const auto& sums) { finish(run, sums); };
    if constexpr (layout.is_grouped) {
      const int end = extras_->groups.end(corner.inner);
      patch.template share_out<layout.store>(end, output_.n, corner, finish_each);
    } else {
      patch.template share_out<layout.store>(output_.m, output_.n, corner, finish_each);
    }
  }

  template <class Sum, int length, int row_step, int column_step>
  TW_INLINE void finish(const OutputRun<length, row_step, column_step>& places,
                        const Sum (&sums)[length]) {
    if constexpr (is_whole) {
      using Real = Choose<same_type<Out, int32_t> || same_type<Out, double>, double, float>;
      const Position& first = places.first;
      const MatrixRun run = {first.outer, first.inner, first.row,   first.column,
                             row_step,    column_step, places.count};
      const WholeEpilogue<Real, length, !same_type<Out, double>> epilogue(output_.epilogue,
                                                                          extras_->rare, run);
      Real values[length];
#pragma unroll
      for (int index = 0; index < length; ++index) {
        values[index] = static_cast<Real>(sums[index]);
      }
      amax_ = larger(amax_, epilogue.finish(values));
      run.store_as<Out>(epilogue.out(), values);
    } else {
      finish_run<Out>(output_.epilogue, places, sums);
    }
  }

  // Called by all lanes, after their last outputs.
  TW_INLINE void close() const {
    if constexpr (is_whole) {
      const uint32_t amax = across_lanes<lane_count>(amax_, larger<uint32_t>);
      if (lane_index() == 0 && amax > 0) {
        raise_atomically(reinterpret_cast<uint32_t*>(extras_->rare.amax), amax);
      }
    }
  }

 private:
  static constexpr bool is_whole = layout.finish == GemmFinish::whole;

  const Output& output_;
  const GemmExtras* extras_;
  uint32_t amax_ = 0;
};

// A main loop takes a plug, which says how it loads A, what it takes besides its own arguments, and
// how sums leave it. This is the part of matmul's that both loops share.
struct MatrixOutputs {
  template <class Basic>
  using Arguments = Basic;

  template <class Out, GemmLayout layout, class Given>
  static TW_INLINE auto finisher(const Given& arguments) {
    return Finisher<Out, layout>(arguments.basic.output, arguments.extras());
  }
};

}  // namespace tw
