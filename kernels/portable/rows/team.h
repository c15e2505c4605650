// The threads that share a row: their reductions, and their column sums over a strip of rows.
#pragma once

#include "common/rows/launch.h"
#include "portable/lanes.h"
#include "portable/rows/access.h"

namespace tw::portable {

template <RowConfig config>
class RowTeam {
 public:
  using Real = Run<float, config.width>;
  static constexpr int stride = config.lanes * config.width;  // columns in one step

  TW_INLINE RowTeam(const RowProblem& problem, const RowTask& task)
      : problem_(problem), task_(task) {}

  // This thread's at one step from `begin`. Those past `end` have a count of 0.
  static TW_INLINE Columns columns_at(int begin, int end, int step) {
    const int first = begin + lane() * config.width + step * stride;
    return {first, config.is_full || first < end ? config.width : 0, step};
  }

  // Calls step(at) for this thread's columns from `begin` to `end`.
  template <int steps, class Step>
  static TW_INLINE void each(int begin, int end, Step&& step) {
    if constexpr (steps == 0) {
#pragma unroll 1
      for (int column = begin + lane() * config.width; column < end; column += stride) {
        step(Columns{column, config.width});
      }
    } else {
#pragma unroll
      for (int index = 0; index < steps; ++index) {
        if (const Columns at = columns_at(begin, end, index); at.count > 0) {
          step(Columns{at.first, config.width, index});
        }
      }
    }
  }

  static TW_INLINE int lane() {
    return thread_index() % config.lanes;
  }

  // Every thread gets the results. Two buffers take turns, so one barrier is enough.
  template <int count, class Combine>
  TW_INLINE void reduce(Run<float, count>& values, Combine combine) {
    static_assert(count <= RowConfig::most_reduced);
    constexpr int warps = config.lanes / lane_count;
    float* shared =
        reinterpret_cast<float*>(shared_memory()) + turn_ * RowConfig::most_reduced * 32;
#pragma unroll
    for (int index = 0; index < count; ++index) {
      float& value = values.parts[index];
      value = across_lanes<smaller(config.lanes, lane_count)>(value, combine);
      if (warps > 1 && lane_index() == 0) {
        shared[index * warps + thread_index() / lane_count] = value;
      }
    }
    if constexpr (warps > 1) {
      sync_block();
      turn_ ^= 1;
#pragma unroll
      for (int index = 0; index < count; ++index) {
        values.parts[index] =
            across_lanes<warps>(shared[index * warps + lane_index() % warps], combine);
      }
    }
  }

  // The sums stay in registers if the row does. Otherwise they grow where they are to be left.
  TW_INLINE void clear_sums() {
    each_sum([&](int sum, Columns at) { sum_at(sum, at) = Vector<float, config.width>{}; });
  }

  TW_INLINE void fetch_sums(Columns at) {
#pragma unroll
    for (int sum = 0; sum < max_column_sums; ++sum) {
      if (has_sum(sum)) {
        sums_[sum][at.step] = at.count > 0 ? partial(sum, at) : Vector<float, config.width>{};
      }
    }
  }

  TW_INLINE void add_to(int sum, Columns at, const Real& value) {
    if (has_sum(sum)) {
      sum_at(sum, at) =
          bit_cast<Vector<float, config.width>>(bit_cast<Real>(sums_[sum][at.step]) + value);
    }
  }

  TW_INLINE void store_sums() {
    if constexpr (config.steps > 0) {
      each_sum([&](int sum, Columns at) { partial(sum, at) = sums_[sum][at.step]; });
    }
  }

 private:
  static TW_INLINE constexpr bool has_sum(int sum) {
    return (config.sums >> sum & 1) != 0;
  }

  template <class Step>
  TW_INLINE void each_sum(Step step) {
#pragma unroll
    for (int sum = 0; sum < max_column_sums; ++sum) {
      if (has_sum(sum)) {
        each<config.steps>(0, task_.end_column, [&](Columns at) { step(sum, at); });
      }
    }
  }

  TW_INLINE auto& partial(int sum, Columns at) {
    float* strip = problem_.sums[sum].partials + int64_t{task_.strip} * problem_.columns;
    return *reinterpret_cast<Vector<float, config.width>*>(strip + at.first);
  }

  TW_INLINE auto& sum_at(int sum, Columns at) {
    if constexpr (config.steps > 0) {
      return sums_[sum][at.step];
    } else {
      return partial(sum, at);
    }
  }

  const RowProblem& problem_;
  const RowTask& task_;
  int turn_ = 0;
  Vector<float, config.width> sums_[max_column_sums]
                                   [config.steps > 0 ? config.steps : config.reading_batch()];
};

}  // namespace tw::portable
