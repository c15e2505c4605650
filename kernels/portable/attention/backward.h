// One backward pass of attention on any GPU, one block per tile of queries or of keys.
#pragma once

#include "portable/attention/block.h"
#include "portable/attention/gradient.h"
#include "portable/attention/ordering.h"

namespace tw::portable {

template <class T, class Out, AttentionConfig config>
struct AttentionBackward {
  using Arguments = AttentionArguments;
  using Block = AttentionBlock<T, config>;
  using Scores = typename Block::Scores;
  static constexpr int threads = Block::threads;
  static_assert(Block::bands == 1);

  static TW_INLINE void run(const Arguments& arguments) {
    begin_pass<config>();
    const Task<config> task(arguments, block_index());
    if (!task.is_empty()) {
      take(task);
    }
    end_pass<config>();
  }

 private:
  static TW_INLINE void take(const Task<config>& task) {
    Block block(task);
    const int row = block.band_row(0);
    typename Block::template Outputs<false> first[1] = {};
    typename Block::template Outputs<true> value[1] = {};
    CoarseRows<config, Scores> coarse;

    block.stream([&](const Visit& visit) {
      Scores scores[1] = {};
      Scores gradients[1] = {};
      block.template multiply_tiles<false>(scores);
      if constexpr (config.has_first_gradient()) {
        block.template multiply_tiles<true>(gradients);
      }
      differentiate(
          task, row, visit, scores[0], gradients[0], coarse, [](Scores&) {},
          [&](int slot, int offset) {
            const int column = visit.column + Scores::first_column() + offset;
            return statistics_of(task, visit.head,
                                 config.rows_are_keys() ? column : row + Scores::row(slot));
          });
      if constexpr (config.has_value_gradient()) {
        block.template accumulate<true>(value, scores);
      }
      if constexpr (config.has_first_gradient()) {
        block.template accumulate<false>(first, gradients);
      }
    });

    if constexpr (config.has_first_gradient()) {
      coarse.finish(task, row, first[0]);
      store_gradient<Out, false>(task, row, first[0]);
    }
    if constexpr (config.has_value_gradient()) {
      store_gradient<Out, true>(task, row, value[0]);
    }
  }
};

}  // namespace tw::portable
