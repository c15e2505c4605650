// Attention on Hopper.
//
// A warpgroup issues the next tile's scores together with this tile's weights * V. A warp then
// needs 512 cycles for the exponentials alone, and the kernel's speed is in what runs beside them:
// the second product if that is long, or else all the rest of the warp's own arithmetic.
#pragma once

#include "hopper/attention/block.h"
#include "portable/attention/softmax.h"

namespace tw::hopper {

template <class T, class Out, AttentionConfig config>
class AttentionForward : public AttentionBlock<AttentionForward<T, Out, config>, T, config> {
  using Base = AttentionBlock<AttentionForward, T, config>;
  friend Base;
  using Base::pipeline;
  using typename Base::Scores;

  static constexpr bool has_long_product = config.value_size > 64;

  // What a warp keeps while it goes through a task's tiles.
  struct State {
    const Task<config>& task;
    int row;
    OnlineSoftmax<config, typename Scores::Step> softmax;
    WgmmaSums<T, config.value_size> outputs = {};
    typename Base::Weights weights;  // of the tile whose second product is still to come
    float ratios[2];                 // bring the outputs to the level of those weights
    bool is_last;
  };

  TW_INLINE void multiply(const HopperAttentionArguments& /*arguments*/, const Task<config>& task) {
    State state = {task, this->band_row(task)};
    pipeline.acquire(pipeline.residents);
    take_tile<true>(state);
#pragma unroll 1
    while (!state.is_last) {
      take_tile<false>(state);
    }
    pipeline.release(pipeline.residents);
    start_outputs(state);
    wait_for_outputs(state);
    auto outputs = as_band(state.outputs);
    state.softmax.template finish<Out>(outputs, task, state.row);
  }

  // Works out a tile's weights, and multiplies those of the tile before by their V.
  template <bool is_first>
  TW_INLINE void take_tile(State& state) {
    typename Base::Products products;
    pipeline.acquire(pipeline.firsts);
    this->wait_for_turn();
    this->template start_products<false>(products);
    if constexpr (!is_first) {
      start_outputs(state);
    }
    this->pass_turn();
    const Notice notice = pipeline.notice();
    state.is_last = notice.is_last();
    wait_for_wgmma<is_first ? 0 : 1>();
    pipeline.release_first();

    Scores scores = Base::to_scores(products);
    const ScoreRules<config, Scores> rules(state.task, state.row, notice.visit());
    rules.apply(scores, scores);
    if constexpr (!is_first && !has_long_product) {
      wait_for_outputs(state);
    }
    const float to_log2 = state.task.problem().scale * log2_e;
    float tops[2];
    state.softmax.find_tops(scores, tops);
    state.softmax.add(scores, tops, {to_log2, to_log2}, state.ratios);
    rules.drop(scores, 1);

    if constexpr (!has_long_product) {
      scale_rows(state.outputs, state.ratios);
    } else if constexpr (!is_first) {
      this->keep_ahead_of_wait(scores, pipeline.seconds);
      wait_for_outputs(state);
    }
    state.weights.set(scores);
  }

  TW_INLINE void start_outputs(State& state) {
    if constexpr (has_long_product) {
      scale_rows(state.outputs, state.ratios);
    }
    pipeline.acquire(pipeline.seconds);
    this->template start_sums<true>(state.outputs, state.weights);
  }

  TW_INLINE void wait_for_outputs(State& state) {
    wait_for_wgmma<0>();
    pipeline.release(pipeline.seconds);
    state.outputs.settle();
  }
};

}  // namespace tw::hopper
