// Attention on Hopper.
//
// A warpgroup issues the next tile's scores together with this tile's weights * V, and turns those
// scores into weights while the second product runs.
//
// In 8 bits the scores come from int8 and the second product from e4m3. The tensor cores add e4m3
// products with only about 14 bits, which turns to noise over a long sequence, so each tile's sum
// starts from zero and is added to the output in f32.
#pragma once

#include "hopper/attention/block.h"
#include "portable/attention/softmax.h"

namespace tw::hopper {

template <class T, class Out, AttentionConfig config>
class AttentionForward : public AttentionBlock<AttentionForward<T, Out, config>, T, config> {
  using Base = AttentionBlock<AttentionForward, T, config>;
  friend Base;
  using Base::pipeline;
  using typename Base::Products;
  using typename Base::Scores;
  using Outputs = WarpBand<config.value_size>;
  using Sums = WgmmaSums<Choose<config.eight_bit, E4M3, T>, config.value_size>;

  // What a warp keeps while it goes through a task's tiles.
  struct State {
    const Task<config>& task;
    int row;
    EightBitOperands::QueryScale queries[2];
    OnlineSoftmax<config, MatrixStep<BF16>> softmax;
    Outputs outputs = {};
    typename Base::Weights weights;  // of the tile whose second product is still to come
    float ratios[2];                 // bring the outputs to the level of those weights
    float value_scale = 1;           // 8-bit: the outputs' unit is that of the latest V
    bool is_last;
  };

  TW_INLINE void multiply(const HopperAttentionArguments& arguments, const Task<config>& task) {
    State state = {task, this->band_row(task)};
    read_query_scales(arguments.eight_bit, state);
    pipeline.acquire(pipeline.residents);
    pipeline.acquire(pipeline.firsts);
    {
      Products products;
      start_scores(products);
      this->pass_turn();
      wait_for_wgmma<0>();
      state.weights.set(weigh(state, products, state.ratios));
    }
#pragma unroll 1
    while (!state.is_last) {
      Products products;
      Sums sums;
      float ratios[2];
      start_scores(products);
      start_outputs(state, sums);
      this->pass_turn();
      wait_for_wgmma<1>();
      const Scores weights = weigh(state, products, ratios);
      finish_outputs(state, sums);
      state.weights.set(weights);
      state.ratios[0] = ratios[0];
      state.ratios[1] = ratios[1];
    }
    pipeline.release(pipeline.residents);
    Sums sums;
    start_outputs(state, sums);
    finish_outputs(state, sums);

    const float lse_scale = config.eight_bit && !config.general ? task.problem().scale : 0;
    state.softmax.template finish<Out>(
        state.outputs, task, state.row, state.value_scale,
        {state.queries[0].offset * lse_scale, state.queries[1].offset * lse_scale});
  }

  static TW_INLINE void read_query_scales(const EightBitOperands& operands, State& state) {
    const Task<config>& task = state.task;
    const int64_t block =
        int64_t{task.head} * operands.query_blocks +
        EightBitOperands::first_query_block(task.problem(), task.batch, task.sequence);
#pragma unroll
    for (int slot = 0; slot < 2; ++slot) {
      state.queries[slot] =
          config.eight_bit
              ? operands.query_scales[block * operands.block + state.row + Scores::row(slot)]
              : EightBitOperands::QueryScale{1, 0};
    }
  }

  TW_INLINE void start_scores(Products& products) {
    this->wait_for_turn();
    this->template start_products<false>(products);
  }

  // Turns finished products into weights, frees their K and waits for the next.
  TW_INLINE Scores weigh(State& state, Products& products, float (&ratios)[2]) {
    const Notice notice = pipeline.notice();
    pipeline.release(pipeline.firsts);
    state.is_last = notice.is_last();
    const float key_scale = config.eight_bit ? notice.key_scale : 1;
    const float units[2] = {state.queries[0].scale * key_scale, state.queries[1].scale * key_scale};
    const float to_log2 = state.task.problem().scale * log2_e;

    Scores scores = Base::to_scores(products);
    if constexpr (config.eight_bit && config.general) {
      scores.for_each([&](float& score, int slot, int) {
        score = score * units[slot] + state.queries[slot].offset;
      });
    }
    const ScoreRules<config, Scores> rules(state.task, state.row, notice.visit());
    rules.apply(scores, scores);
    state.softmax.add(scores, {units[0] * to_log2, units[1] * to_log2}, ratios);
    rules.drop(scores, 1);
    if constexpr (config.eight_bit) {
      const float change = state.value_scale * reciprocal_fast(notice.value_scale);
      ratios[0] *= change;
      ratios[1] *= change;
      state.value_scale = notice.value_scale;
    }
    // The compilers would put the softmax off until after the wait for the product that it is meant
    // to hide. Pinning the weights stops the first, and the branch around this wait the second.
    scores.for_each([](float& weight, int, int) { asm volatile("" : "+f"(weight)); });
    if (!state.is_last) {
      pipeline.acquire(pipeline.firsts);
    }
    return scores;
  }

  TW_INLINE void start_outputs(State& state, Sums& sums) {
    if constexpr (!config.eight_bit) {
      state.outputs.scale_rows(state.ratios);
      sums = bit_cast<Sums>(state.outputs);
    }
    pipeline.acquire(pipeline.seconds);
    this->template start_sums<true>(sums, state.weights);
  }

  TW_INLINE void finish_outputs(State& state, Sums& sums) {
    wait_for_wgmma<0>();
    pipeline.release(pipeline.seconds);
    sums.settle();
    auto finished = bit_cast<Outputs>(sums);
    state.outputs.for_each_with(finished, [&](float& output, int slot, int, float sum) {
      output = config.eight_bit ? output * state.ratios[slot] + sum : sum;
    });
  }
};

}  // namespace tw::hopper
