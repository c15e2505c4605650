// Works out each query's QueryStatistics, ahead of the backward passes.
#pragma once

#include "portable/attention/each_query.h"
#include "portable/attention/operands.h"
#include "portable/lanes.h"

namespace tw::portable {

template <class T>
struct AttentionStatistics {
  using Arguments = StatisticsArguments;
  static constexpr int threads = row_kernel_warps * lane_count;

  static TW_INLINE void run(const Arguments& arguments) {
    const Attention& problem = arguments.call.problem;
    for_each_query<1>(
        arguments.call, problem.heads,
        [&](int batch, int head, int query, const Sequence& sequence) {
          const int row = sequence.first_query + query;
          const float lse = element<float>(problem.lse, batch, head, row);
          float delta = 0;
#pragma unroll 4
          for (int column = lane_index(); column < problem.value_size; column += lane_count) {
            delta += widen<float>(element<T>(problem.out, batch, head, row, column)) *
                     widen<float>(element<T>(arguments.d_out, batch, head, row, column));
          }
          delta = across_lanes<lane_count>(delta, plus);
          if (arguments.d_lse.data != nullptr) {
            delta -= element<float>(arguments.d_lse, batch, head, row);
          }
          if (lane_index() == 0) {
            arguments.statistics[statistics_index(problem, batch, head, row)] =
                lse == -infinity() ? QueryStatistics{infinity(), 0}
                                   : QueryStatistics{lse * arguments.level_per_lse, delta};
          }
        });
  }
};

}  // namespace tw::portable
