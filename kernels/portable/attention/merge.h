// Joins results on separate sets of keys: two from the caller, or the many of split keys.
//
// `warps` warps share a query's parts. Many parts of few queries need the whole block for that, or
// the time would go in one long chain of loads.
#pragma once

#include "portable/attention/each_query.h"
#include "portable/attention/scores.h"

namespace tw::portable {

template <class Out, class A, class B, int value_size, int warps>
class AttentionMerge {
 public:
  using Arguments = MergeArguments;
  static constexpr int threads = row_kernel_warps * lane_count;

  static TW_INLINE void run(const Arguments& arguments) {
    for_each_query<warps>(
        arguments.call, arguments.call.problem.heads,
        [&](int batch, int head, int query, const Sequence& sequence) {
          AttentionMerge{arguments, batch, head, query}.merge(sequence.first_query + query);
        });
  }

  const Arguments& arguments;
  int batch;
  int head;
  int query;

 private:
  static constexpr int columns = value_size / lane_count;  // of each lane

  TW_INLINE int64_t outer_of(int part) const {
    return batch + int64_t{part - 1} * arguments.call.problem.batch;
  }

  TW_INLINE float lse_of(int part) const {
    return part == 0 ? element<float>(arguments.lse_a, batch, head, query)
                     : element<float>(arguments.lse_b, outer_of(part), head, query);
  }

  TW_INLINE float value_of(int part, int column) const {
    return part == 0
               ? widen<float>(element<A>(arguments.out_a, batch, head, query, column))
               : widen<float>(element<B>(arguments.out_b, outer_of(part), head, query, column));
  }

  TW_INLINE void merge(int row) const {
    const Attention& problem = arguments.call.problem;
    float top = -infinity();
    for (int part = lane_index(); part < arguments.parts; part += lane_count) {
      top = maximum(top, lse_of(part));
    }
    top = across_lanes<lane_count>(top, maximum);

    float totals[columns + 1] = {};  // the last is the sum of the weights
#pragma unroll 8
    for (int part = warp_index() % warps; part < arguments.parts; part += warps) {
      const float lse = lse_of(part);
      const float weight = lse == -infinity() ? 0 : exp2_fast((lse - top) * log2_e);
      totals[columns] += weight;
#pragma unroll
      for (int index = 0; index < columns; ++index) {
        const float value =
            value_of(part, smaller(lane_index() + index * lane_count, problem.value_size - 1));
        totals[index] +=
            weight == 0 ? 0 : weight * value;  // a part that saw nothing may hold anything
      }
    }
    add_over_warps(totals);
    sync_warp();  // the results may replace part 0
    if (warp_index() % warps != 0) {
      return;
    }
    const float factor = totals[columns] == 0 ? 0 : 1 / totals[columns];
#pragma unroll
    for (int index = 0; index < columns; ++index) {
      const int column = lane_index() + index * lane_count;
      if (column < problem.value_size) {
        element<Out>(problem.out, batch, head, row, column) = narrow<Out>(totals[index] * factor);
      }
    }
    if (problem.lse.data != nullptr && lane_index() == 0) {
      element<float>(problem.lse, batch, head, row) = top + log2_fast(totals[columns]) * ln_2;
    }
  }

  // Leaves the sums, taken in a fixed order, with the first warp.
  static TW_INLINE void add_over_warps(float (&totals)[columns + 1]) {
    if constexpr (warps > 1) {
      auto* shared = reinterpret_cast<float*>(shared_memory());
      sync_block();
#pragma unroll
      for (int index = 0; index <= columns; ++index) {
        shared[index * threads + thread_index()] = totals[index];
      }
      sync_block();
      for (int warp = 1; warp < warps; ++warp) {
#pragma unroll
        for (int index = 0; index <= columns; ++index) {
          totals[index] += shared[index * threads + warp * lane_count + lane_index()];
        }
      }
    }
  }
};

}  // namespace tw::portable
