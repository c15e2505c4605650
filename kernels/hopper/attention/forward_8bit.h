// 8-bit attention on Hopper: scores from int8, and weights * V from e4m3.
//
// At twice the tensor cores' rate, each instruction of the softmax shows in the time. So the level
// seldom moves, the tensor cores sum the weights, and some of those take no exponential.
//
// Three warpgroups each do one thing at a time, and fill each other's gaps. Where a mask allows
// only two, they have the registers to work out a tile's weights during the product before it.
#pragma once

#include "hopper/attention/softmax_8bit.h"
#include "hopper/attention/sums_8bit.h"

namespace tw::hopper {

template <class T, class Out, AttentionConfig config>
class AttentionForward8Bit
    : public AttentionBlock<AttentionForward8Bit<T, Out, config>, T, config> {
  using Base = AttentionBlock<AttentionForward8Bit, T, config>;
  friend Base;
  using Base::pipeline;
  using typename Base::Products;
  using typename Base::Scores;
  using typename Base::Weights;

  static constexpr bool overlaps = config.warps == 8;
  static constexpr int tiles_per_run = 16;

  // What a warp keeps while it goes through a task's tiles.
  struct State {
    const Task<config>& task;
    int row;
    const EightBitOperands& operands;
    float query_scales[2];
    Softmax8Bit<config> softmax;
    Sums8Bit<config> sums;
    Weights weights;  // of the tile whose second product is still to come
    bool is_last;
  };

  TW_INLINE void multiply(const HopperAttentionArguments& arguments, const Task<config>& task) {
    State state = {task, this->band_row(task), arguments.eight_bit};
    const float unit = config.general ? 1 : task.problem().scale * log2_e;
    state.query_scales[0] = query(state, 0).scale * unit;
    state.query_scales[1] = query(state, 1).scale * unit;
    pipeline.acquire(pipeline.residents);
    // The first tile is a run by itself, as it often has a sink that would drown all the rest.
#pragma unroll 1
    for (int tiles = 1;; tiles += tiles_per_run) {
      take_run(state, tiles == 1 ? 1 : tiles_per_run);
      if (state.is_last) {
        break;
      }
      float ratios[2];
      state.softmax.lower_level(tiles * config.columns, ratios);
      state.sums.move_to_totals(ratios);
    }
    pipeline.release(pipeline.residents);

    auto outputs = state.sums.all();
    const float lse_scale = config.general ? 0 : task.problem().scale;
    state.softmax.template finish<Out>(
        outputs, task, state.row, state.sums.unit(),
        {query(state, 0).offset * lse_scale, query(state, 1).offset * lse_scale});
  }

  TW_INLINE void take_run(State& state, int most_tiles) {
    take_tile<true>(state);
#pragma unroll 1
    for (int tile = 1; tile < most_tiles && !state.is_last; ++tile) {
      take_tile<false>(state);
    }
    if constexpr (overlaps) {
      pipeline.acquire(pipeline.seconds);
    }
    start_outputs(state);
    wait_for_outputs(state);
  }

  // Works out a tile's weights, and multiplies those of the tile before by their V.
  template <bool is_first>
  TW_INLINE void take_tile(State& state) {
    constexpr bool is_busy = overlaps && !is_first;
    Products products;
    const Notice notice = start_tile<is_first>(state, products);
    state.is_last = notice.is_last();
    wait_for_wgmma<is_busy ? 1 : 0>();
    pipeline.release_first();
    const Weights weights = weigh<is_busy>(state, notice, products);
    if (overlaps && !state.is_last) {
      pipeline.acquire(pipeline.firsts);
    }
    state.weights = weights;
    if constexpr (is_busy) {
      wait_for_outputs(state);
      keep_copy(state.weights, notice.head >> 31);
    }
  }

  // A look at a barrier takes a hundred cycles even if its stage is full, so those come while a
  // product runs.
  template <bool is_first>
  TW_INLINE Notice start_tile(State& state, Products& products) {
    if constexpr (!overlaps && !is_first) {
      start_outputs(state);
      pipeline.acquire(pipeline.firsts);
      wait_for_outputs(state);
    } else if constexpr (is_first) {
      pipeline.acquire(pipeline.firsts);
    }
    this->template start_products<false>(products);
    const Notice notice = pipeline.notice();
    if constexpr (!overlaps || !is_first) {
      pipeline.acquire(pipeline.seconds);
    }
    if constexpr (overlaps && !is_first) {
      start_outputs(state);
    }
    return notice;
  }

  TW_INLINE void start_outputs(State& state) {
    this->template start_sums<true>(state.sums.recent, state.weights);
  }

  TW_INLINE void wait_for_outputs(State& state) {
    count_weights(state);
    pipeline.release(pipeline.seconds);
  }

  static TW_INLINE void count_weights(State& state) {
    float weights[2];
    wait_for_wgmma<0>();
    state.sums.take_weights(weights);
    state.softmax.count(weights);
  }

  // The assembler would drop a plain copy, see new weights written while a product reads the old
  // ones, and serialise all products. It cannot know that `zero` is.
  static TW_INLINE void keep_copy(Weights& weights, uint32_t zero) {
#pragma unroll
    for (int index = 0; index < 4 * Weights::steps; ++index) {
      uint32_t& word = weights.fragments[index / 4][index % 4];
      asm volatile("xor.b32 %0, %0, %1;" : "+r"(word) : "r"(zero));
    }
  }

  // `is_busy`: the second product of the tile before is still running.
  template <bool is_busy>
  static TW_INLINE Weights weigh(State& state, const Notice& notice, Products& products) {
    const float to_log2[2] = {state.query_scales[0] * notice.key_scale,
                              state.query_scales[1] * notice.key_scale};
    Weights weights;
    float tops[2];
    if (!config.general && !notice.crosses_an_edge()) {
      products.settle();
      find_integer_tops(products, tops);
      make_room<is_busy>(state, notice, tops, to_log2);
      state.softmax.template weigh<true>(Base::to_scores(products), to_log2, weights.fragments);
    } else {
      Scores scores = Base::to_scores(products);
      apply_rules(state, notice, scores);
      state.softmax.find_tops(scores, tops);
      make_room<is_busy>(state, notice, tops, to_log2);
      state.softmax.template weigh<false>(scores, to_log2, weights.fragments);
    }
    return weights;
  }

  // Brings the sums to a level at which the tile's weights fit, and to the unit of its V.
  template <bool is_busy>
  static TW_INLINE void make_room(State& state, const Notice& notice, const float (&tops)[2],
                                  const float (&to_log2)[2]) {
    const bool has_unit = state.sums.has_unit(notice.value_scale);
    if (any_lane(state.softmax.is_too_low(tops, to_log2) || !has_unit)) {
      if constexpr (is_busy) {
        count_weights(state);
      }
      float ratios[2];
      state.softmax.raise_level(tops, to_log2, ratios);
      state.sums.rescale(ratios, notice.value_scale);
    }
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
