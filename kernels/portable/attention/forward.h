// Attention on any GPU, one block per tile of queries, with each warp on its own rows.
//
// With few queries it is also the loop that generates tokens, on Hopper too: blocks are then one
// warp, the heads that share keys share a tile, and the keys are split so that all processors read.
#pragma once

#include "portable/attention/block.h"
#include "portable/attention/softmax.h"

namespace tw::portable {

template <class T, class Out, AttentionConfig config>
struct AttentionForward {
  using Arguments = AttentionArguments;
  using Block = AttentionBlock<T, config>;
  using Scores = typename Block::Scores;
  static constexpr int threads = Block::threads;

  static TW_INLINE void run(const Arguments& arguments) {
    warm(arguments);
    wait_for_earlier_kernels();
    allow_next_kernel();
    const Task<config> task(arguments, block_index());
    if (task.is_empty()) {
      return;
    }
    Block block(task);
    OnlineSoftmax<config, typename Block::ScoreStep> softmax[Block::bands];
    typename Block::template Outputs<true> outputs[Block::bands] = {};
    float to_log2[Scores::slots];
    for (float& factor : to_log2) {
      factor = task.problem().scale * log2_e;
    }

    block.stream([&](const Visit& visit) {
      Scores scores[Block::bands] = {};
      block.template multiply_tiles<false>(scores);
#pragma unroll
      for (int band = 0; band < Block::bands; ++band) {
        ScoreRules<config, Scores>(task, block.band_row(band), visit)
            .apply(scores[band], scores[band]);
      }
#pragma unroll
      for (int band = 0; band < Block::bands; ++band) {
        float ratios[Scores::slots];
        float tops[Scores::slots];
        softmax[band].find_tops(scores[band], tops);
        softmax[band].add(scores[band], tops, to_log2, ratios);
        outputs[band].scale_rows(ratios);
        ScoreRules<config, Scores>(task, block.band_row(band), visit).drop(scores[band], 1);
      }
      block.template accumulate<true>(outputs, scores);
    });

#pragma unroll
    for (int band = 0; band < Block::bands; ++band) {
      softmax[band].template finish<Out>(outputs[band], task, block.band_row(band));
    }
  }
};

}  // namespace tw::portable
