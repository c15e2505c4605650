// Joins results on separate sets of keys: two from the caller, or the many of split keys.
//
// `warps` warps share a query's parts. Many parts of few queries need the whole block for that, or
// the time would go in one long chain of loads.
#pragma once

#include "portable/attention/each_query.h"
#include "portable/attention/partial_result.h"

namespace tw::portable {

template <class Out, class A, class B, int value_size, int warps>
class AttentionMerge {
 public:
  using Arguments = MergeArguments;
  static constexpr int threads = row_kernel_warps * lane_count;

  static TW_INLINE void run(const Arguments& arguments) {
    warm(arguments);
    for_each_query<warps * lane_count>(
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

  static constexpr int batch_size = warps == 1 ? 1 : 8;  // parts loaded together

  using Total = PartialResult<columns>;

  template <class T>
  TW_INLINE Total read(const Matrix& out, const Matrix& lse, int64_t outer, bool is_wanted) const {
    const float level = element<float>(lse, outer, head, query);
    const float weight = arguments.has_weights ? element<float>(lse, outer, head, query, 1)
                                               : (level == -infinity() ? 0 : 1);
    Total part = {.weight = is_wanted ? weight : 0};
    part.level = part.weight == 0 ? -infinity() : level;
#pragma unroll
    for (int index = 0; index < columns; ++index) {
      const int column =
          smaller(lane_index() + index * lane_count, arguments.call.problem.value_size - 1);
      part.values[index] = weight * widen<float>(element<T>(out, outer, head, query, column));
    }
    return part;
  }

  // This warp's share of the parts. No load waits for another.
  TW_INLINE Total add_parts() const {
    const int warp = warp_index() % warps;
    Total total = read<A>(arguments.out_a, arguments.lse_a, batch, warp == 0);
    for (int first = warp; first < arguments.parts - 1; first += batch_size * warps) {
      Total parts[batch_size];
#pragma unroll
      for (int index = 0; index < batch_size; ++index) {
        const int wanted = first + index * warps;
        const int64_t part = smaller(wanted, arguments.parts - 2);
        parts[index] = read<B>(arguments.out_b, arguments.lse_b,
                               batch + part * arguments.call.problem.batch, part == wanted);
      }
      total.add(parts);
    }
    return total;
  }

  static TW_INLINE Total add_over_warps(const Total& own) {
    auto* shared = reinterpret_cast<Total*>(shared_memory());
    sync_block();
    shared[thread_index()] = own;
    sync_block();
    Total parts[warps];
#pragma unroll
    for (int warp = 0; warp < warps; ++warp) {
      parts[warp] = shared[warp * lane_count + lane_index()];
    }
    Total total;
    total.add(parts);
    return total;
  }

  TW_INLINE void merge(int row) const {
    const Attention& problem = arguments.call.problem;
    const Total total = warps > 1 ? add_over_warps(add_parts()) : add_parts();
    sync_warp();  // the results may replace part 0
    if (warp_index() % warps != 0) {
      return;
    }
    const float factor = total.factor();
#pragma unroll
    for (int index = 0; index < columns; ++index) {
      const int column = lane_index() + index * lane_count;
      if (column < problem.value_size) {
        element<Out>(problem.out, batch, head, row, column) =
            narrow<Out>(total.values[index] * factor);
      }
    }
    if (problem.lse.data != nullptr && lane_index() == 0) {
      element<float>(problem.lse, batch, head, row) = lse_of(total.level, total.weight);
    }
  }
};

}  // namespace tw::portable
