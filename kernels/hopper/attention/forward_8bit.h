// 8-bit attention on Hopper: scores from int8, and weights * V from e4m3.
//
// At twice the tensor cores' rate the softmax takes longer than both products, and most of that is
// one warp's latency. So a warpgroup does one thing at a time, in few enough registers that there
// can be three of them to fill each other's gaps.
//
// The tensor cores add e4m3 products with only about 14 bits, which would turn a long sequence to
// noise. Every few tiles the sums therefore move to f32 totals in shared memory.
#pragma once

#include "hopper/attention/block.h"
#include "portable/attention/softmax.h"

namespace tw::hopper {

template <class T, class Out, AttentionConfig config>
class AttentionForward8Bit
    : public AttentionBlock<AttentionForward8Bit<T, Out, config>, T, config> {
  using Base = AttentionBlock<AttentionForward8Bit, T, config>;
  friend Base;
  using Base::pipeline;
  using typename Base::Products;
  using typename Base::Scores;
  using Sums = WgmmaSums<E4M3, config.value_size>;

  static constexpr int tiles_per_total = 16;  // they lose a tenth of what e4m3 itself does

  // What a warp keeps while it goes through a task's tiles.
  struct State {
    const Task<config>& task;
    int row;
    const EightBitOperands& operands;
    float query_scales[2];
    OnlineSoftmax<config, typename Scores::Step> softmax;
    Sums sums = {};
    float value_scale = 1;        // the sums' unit is that of the latest V
    float totals_ratios[2] = {};  // bring the totals to the level and unit of the sums
    int tiles = 0;                // in the sums and totals
  };

  TW_INLINE void multiply(const HopperAttentionArguments& arguments, const Task<config>& task) {
    State state = {task, this->band_row(task), arguments.eight_bit};
    state.query_scales[0] = query(state, 0).scale;
    state.query_scales[1] = query(state, 1).scale;
    pipeline.acquire(pipeline.residents);
    for (bool is_last = false; !is_last; ++state.tiles) {
      if (state.tiles > 0 && state.tiles % tiles_per_total == 0) {
        move_to_totals(state);
      }
      is_last = take_tile(state);
    }
    pipeline.release(pipeline.residents);

    add_totals(state);
    auto outputs = as_band(state.sums);
    const float lse_scale = config.general ? 0 : task.problem().scale;
    state.softmax.template finish<Out>(
        outputs, task, state.row, state.value_scale,
        {query(state, 0).offset * lse_scale, query(state, 1).offset * lse_scale});
  }

  // Returns whether the tile was the last.
  TW_INLINE bool take_tile(State& state) {
    Products products;
    pipeline.acquire(pipeline.firsts);
    this->template start_products<false>(products);
    const Notice notice = pipeline.notice();
    pipeline.acquire(pipeline.seconds);
    wait_for_wgmma<0>();
    pipeline.release(pipeline.firsts);

    float tops[2];
    typename Base::Weights weights;
    // Each branch has its own copy of the exponentials. In the first, the conversions to float then
    // share a basic block with them, and fill their gaps.
    if (!config.general && !notice.crosses_an_edge()) {
      products.settle();
      find_integer_tops(products, tops);
      Scores scores = Base::to_scores(products);
      weigh(state, notice, scores, tops, weights);
    } else {
      Scores scores = Base::to_scores(products);
      apply_rules(state, notice, scores);
      state.softmax.find_tops(scores, tops);
      weigh(state, notice, scores, tops, weights);
    }
    this->template start_sums<true>(state.sums, weights);
    wait_for_wgmma<0>();
    state.sums.settle();
    pipeline.release(pipeline.seconds);
    return notice.is_last();
  }

  static TW_INLINE void apply_rules(const State& state, const Notice& notice, Scores& scores) {
    if constexpr (config.general) {
      const float offsets[2] = {query(state, 0).offset, query(state, 1).offset};
      scores.for_each([&](float& score, int slot, int) {
        score = score * (state.query_scales[slot] * notice.key_scale) + offsets[slot];
      });
    }
    ScoreRules<config, Scores>(state.task, state.row, notice.visit()).apply(scores, scores);
  }

  // Turns scores into weights, and brings the sums to their level and to the unit of their V.
  static TW_INLINE void weigh(State& state, const Notice& notice, Scores& scores,
                              const float (&tops)[2], typename Base::Weights& weights) {
    const float to_log2 = notice.key_scale * state.task.problem().scale * log2_e;
    float ratios[2];
    state.softmax.add(scores, tops,
                      {state.query_scales[0] * to_log2, state.query_scales[1] * to_log2}, ratios);
    ScoreRules<config, Scores>(state.task, state.row, notice.visit()).drop(scores, 1);
    weights.set(scores);

    // A V of zeros has no scale, and fits any unit.
    const float value_scale = notice.value_scale == 0 ? state.value_scale : notice.value_scale;
#pragma unroll
    for (int slot = 0; slot < 2; ++slot) {
      ratios[slot] *= state.value_scale * reciprocal_fast(value_scale);
      state.totals_ratios[slot] *= ratios[slot];
    }
    state.value_scale = value_scale;
    scale_rows(state.sums, ratios);
  }

  // One instruction compares three integers.
  static TW_INLINE void find_integer_tops(const Products& products, float (&tops)[2]) {
#pragma unroll
    for (int slot = 0; slot < 2; ++slot) {
      int chains[2] = {bit_cast<int>(products.bits[2 * slot]),
                       bit_cast<int>(products.bits[2 * slot + 1])};
#pragma unroll
      for (int group = 1; group < config.columns / 8; ++group) {
        const uint32_t* pair = &products.bits[4 * group + 2 * slot];
        chains[group % 2] =
            larger(larger(chains[group % 2], bit_cast<int>(pair[0])), bit_cast<int>(pair[1]));
      }
      tops[slot] = static_cast<float>(larger(chains[0], chains[1]));
    }
  }

  // Each thread has totals of its own.
  static TW_INLINE Vector<float, 4>& total(int group) {
    auto* totals = reinterpret_cast<Vector<float, 4>*>(shared_memory() + totals_offset(config, 1));
    return totals[group * config.warps * lane_count + thread_index()];
  }

  static TW_INLINE void add_totals(State& state) {
    if (state.tiles <= tiles_per_total) {
      return;
    }
#pragma unroll
    for (int group = 0; group < config.value_size / 8; ++group) {
      const Vector<float, 4> earlier = total(group);
#pragma unroll
      for (int index = 0; index < 4; ++index) {
        uint32_t& sum = state.sums.bits[4 * group + index];
        sum = bit_cast<uint32_t>(earlier[index] * state.totals_ratios[index / 2] +
                                 bit_cast<float>(sum));
      }
    }
  }

  static TW_INLINE void move_to_totals(State& state) {
    add_totals(state);
#pragma unroll
    for (int group = 0; group < config.value_size / 8; ++group) {
      total(group) = state.sums.group(group);
    }
    state.sums = {};
    state.softmax.lower_level(state.totals_ratios);
  }

  static TW_INLINE EightBitOperands::QueryScale query(const State& state, int slot) {
    const Task<config>& task = state.task;
    const int64_t block =
        int64_t{task.head} * state.operands.query_blocks +
        EightBitOperands::first_query_block(task.problem(), task.batch, task.sequence);
    const int row = smaller(state.row + Scores::row(slot), task.row_count() - 1);
    return state.operands.query_scales[block * EightBitOperands::block + row];
  }
};

}  // namespace tw::hopper
