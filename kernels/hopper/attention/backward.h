// One backward pass of attention on Hopper. For each tile a warpgroup takes two turns: one for the
// scores and their gradients, and one for the products that add to its own gradients.
#pragma once

#include "hopper/attention/block.h"
#include "portable/attention/gradient.h"

namespace tw::hopper {

template <class T, class Out, AttentionConfig config>
class AttentionBackward : public AttentionBlock<AttentionBackward<T, Out, config>, T, config> {
  using Base = AttentionBlock<AttentionBackward, T, config>;
  friend Base;
  using Base::pipeline;
  using typename Base::Products;
  using typename Base::Scores;
  using typename Base::Weights;

  TW_INLINE void multiply(const HopperAttentionArguments& /*arguments*/, const Task<config>& task) {
    const int row = this->band_row(task);
    QueryStatistics of_rows[2] = {};
    if constexpr (!config.rows_are_keys()) {
      of_rows[0] = statistics_of(task, task.head, row + Scores::row(0));
      of_rows[1] = statistics_of(task, task.head, row + Scores::row(1));
    }
    WgmmaSums<T, config.head_size> first = {};
    WgmmaSums<T, config.value_size> value = {};
    CoarseRows<config, Scores> coarse;
    pipeline.acquire(pipeline.residents);

    bool is_last = false;
#pragma unroll 1
    while (!is_last) {
      Products first_products;
      Products second_products;
      start_tiles(first_products, second_products);
      const Notice notice = pipeline.notice();
      is_last = notice.is_last();
      wait_for_wgmma<config.has_first_gradient() ? 1 : 0>();
      Scores scores = Base::to_scores(first_products);
      Scores gradients = {};
      const auto fetch = [&](Scores& band) {
        finish_tiles(scores, second_products, band, is_last);
      };
      const QueryStatistics* of_columns = pipeline.statistics() + Scores::first_column();
      const auto statistics = [&](int slot, int offset) {
        using Pair = Vector<QueryStatistics, 2>;
        return config.rows_are_keys()
                   ? reinterpret_cast<const Pair*>(of_columns)[offset / 2][offset % 2]
                   : of_rows[slot];
      };
      differentiate(task, row, notice.visit(), scores, gradients, coarse, fetch, statistics);
      accumulate(first, value, scores, gradients);
    }

    if constexpr (config.has_first_gradient()) {
      auto band = as_band(first);
      coarse.finish(task, row, band);
      store_gradient<Out, false>(task, row, band);
    }
    if constexpr (config.has_value_gradient()) {
      auto band = as_band(value);
      store_gradient<Out, true>(task, row, band);
    }
  }

  TW_INLINE void start_tiles(Products& first, Products& second) {
    pipeline.acquire(pipeline.firsts);
    pipeline.acquire(pipeline.seconds);
    this->wait_for_turn();
    this->template start_products<false>(first);
    if constexpr (config.has_first_gradient()) {
      this->template start_products<true>(second);
    }
    this->pass_turn();
  }

  TW_INLINE void finish_tiles(Scores& weights, Products& second, Scores& gradients, bool is_last) {
    if constexpr (config.has_first_gradient()) {
      this->keep_ahead_of_wait(weights, pipeline.firsts);
      wait_for_wgmma<0>();
      gradients = Base::to_scores(second);
    }
    if (is_last) {
      pipeline.release(pipeline.residents);
    }
    if constexpr (!config.has_value_gradient()) {
      pipeline.release(pipeline.seconds);
    }
  }

  template <class First, class Value>
  TW_INLINE void accumulate(First& first, Value& value, const Scores& scores,
                            const Scores& gradients) {
    Weights for_first;
    Weights for_value;
    for_first.set(gradients);
    for_value.set(scores);
    this->wait_for_turn();
    if constexpr (config.has_value_gradient()) {
      this->template start_sums<true>(value, for_value);
    }
    if constexpr (config.has_first_gradient()) {
      this->template start_sums<false>(first, for_first);
    }
    this->pass_turn();
    wait_for_wgmma<0>();
    pipeline.release_first();
    if constexpr (config.has_first_gradient()) {
      first.settle();
    }
    if constexpr (config.has_value_gradient()) {
      value.settle();
      pipeline.release(pipeline.seconds);
    }
  }
};

}  // namespace tw::hopper
