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

  static constexpr int lanes = Arguments::lanes;

  static TW_INLINE void run(const Arguments& arguments) {
    const Attention& problem = arguments.call.problem;
    for_each_query<lanes>(
        arguments.call, problem.heads,
        [&](int batch, int head, int query, const Sequence& sequence) {
          const bool exists = query < sequence.queries;
          const int row = sequence.first_query + query;
          const float lse = exists ? element<float>(problem.lse, batch, head, row) : 0;
          const float share =
              exists ? dot(&element<T>(problem.out, batch, head, row),
                           &element<T>(arguments.d_out, batch, head, row), problem.value_size)
                     : 0;
          float delta = across_lanes<lanes>(share, plus);
          if (!exists || lane_index() % lanes != 0) {
            return;
          }
          if (arguments.d_lse.data != nullptr) {
            delta -= element<float>(arguments.d_lse, batch, head, row);
          }
          arguments.statistics[statistics_index(problem, batch, head, row)] =
              lse == -infinity() ? QueryStatistics{infinity(), 0}
                                 : QueryStatistics{lse * arguments.level_per_lse, delta};
        });
  }

 private:
  // This lane's share, of two aligned and contiguous rows.
  static TW_INLINE float dot(const T* left, const T* right, int length) {
    constexpr int chunk = chunk_bytes / sizeof(T);
    const auto read = [](const T* from) {
      return bit_cast<Vector<T, chunk>>(*reinterpret_cast<const Vector<uint32_t, 4>*>(from));
    };
    float sum = 0;
    int column = lane_index() % lanes * chunk;
#pragma unroll 2
    for (; column + chunk <= length; column += lanes * chunk) {
      const auto a = read(left + column);
      const auto b = read(right + column);
#pragma unroll
      for (int index = 0; index < chunk; ++index) {
        sum += widen<float>(a[index]) * widen<float>(b[index]);
      }
    }
    for (; column < length; ++column) {
      sum += widen<float>(left[column]) * widen<float>(right[column]);
    }
    return sum;
  }
};

}  // namespace tw::portable
