// Attention of a few queries on Hopper, as in generating tokens: a cluster for each tile of 16
// rows, whose warps all hold those rows and each take a share of the keys.
//
// With a short cache the time is all latency, so the kernel does what it can before the one ahead
// of it has ended. It guesses the cache's length from what memory holds by then, works out its
// addresses and asks its keys into L2. The guess is checked while the first copies are under way.
#pragma once

#include "hopper/attention/decode_merge.h"
#include "hopper/attention/decode_stream.h"
#include "portable/attention/softmax.h"

namespace tw::hopper {

template <class T, class Out, AttentionConfig config>
class AttentionDecode {
 public:
  using Arguments = AttentionArguments;
  static constexpr int threads = thread_count(config);
  static constexpr int resident_blocks = 2;

  static TW_INLINE void run(const Arguments& arguments) {
    allow_next_kernel();
    warm(arguments);
    const Merge merge;
    const int batch = Task<config>(arguments, cluster_index(), {}).batch;
    bool is_early = can_guess(arguments.call.problem);
    if (!is_early) {
      wait_for_earlier_kernels();
    }
    Sequence sequence = is_early || !config.ragged ? guess(arguments.call.problem, batch)
                                                   : checked_sequence(arguments.call, batch);
    // Warps may guess differently, so they do not meet until each has found the truth.
#pragma unroll 1
    for (;; is_early = false) {
      const Task<config> task(arguments, cluster_index(), sequence);
      if (task.is_empty() && !is_early) {
        return;
      }
      Stream stream(task, merge.ring(warp_index()));
      if (is_early) {
        stream.prefetch();
        wait_for_earlier_kernels();
      }
      const int keys = is_early ? read_length(task.problem(), batch) : sequence.keys;
      start_queries(task);
      stream.start();
      if (!config.ragged || keys == sequence.keys) {
        attend(task, stream, merge);
        return;
      }
      sequence = checked_sequence(arguments.call, batch);
      wait_for_copies<0>();
    }
  }

 private:
  using Merge = DecodeMerge<Out, config>;
  using Stream = DecodeStream<T, config>;
  using Step = MatrixStep<T>;
  using Scores = Band<Step, config.columns>;
  using Queries = SharedTile<T, config.rows, config.head_size, true>;

  static TW_INLINE Queries queries() {
    return {shared_address(shared_memory())};
  }

  // Whether the length is all that the addresses take from memory.
  static TW_INLINE bool can_guess(const Attention& problem) {
    return !problem.query_starts.exists() && !problem.key_starts.exists() &&
           !problem.page_table.exists() && problem.block_mask.data == nullptr;
  }

  // The read goes past L1, where a stale value must not stay.
  static TW_INLINE int read_length(const Attention& problem, int batch) {
    if constexpr (!config.ragged) {
      return problem.keys;
    }
    const volatile int32_t* lengths = problem.key_lengths.data;
    return lengths[batch * problem.key_lengths.stride];
  }

  // Always within the cache, and valid unless more keys are appended than it holds. The kernel that
  // appends reports that.
  static TW_INLINE Sequence guess(const Attention& problem, int batch) {
    const int least = problem.new_k.data == nullptr ? 0 : problem.queries;
    return Sequence::cached(problem,
                            smaller(larger(read_length(problem, batch), least), problem.keys));
  }

  // The last warp has the fewest keys.
  static TW_INLINE void start_queries(const Task<config>& task) {
    if (warp_index() == config.warps - 1) {
      start_rows<lane_count, config.rows, Queries::line_bytes, Queries::line_bytes>(
          queries().start, lane_index(), query_rows<T, false>(task, task.head), task.first_row);
    }
  }

  static TW_INLINE void attend(const Task<config>& task, Stream& stream, const Merge& merge) {
    OnlineSoftmax<config, Step> softmax;
    Band<Step, config.value_size> outputs[1] = {};
    const float to_log2 = task.problem().scale * log2_e;
    stream.for_each([&](const Visit& visit, const auto& keys, const auto& values) {
      Scores scores[1] = {};
      multiply_bands<config.head_size>(scores, keys,
                                       [&](int, int k) { return Step::load_a(queries(), 0, k); });
      const ScoreRules<config, Scores> rules(task, task.first_row, visit);
      rules.apply(scores[0], scores[0]);
      float tops[2];
      float ratios[2];
      softmax.find_tops(scores[0], tops);
      softmax.add(scores[0], tops, {to_log2, to_log2}, ratios);
      rules.drop(scores[0], 1);
      outputs[0].scale_rows(ratios);
      multiply_bands<config.columns>(outputs, values, [&](int, int k) {
        return as_fragment<T>(scores[0].values[k / Step::n]);
      });
    });
    merge.put(task, outputs[0], softmax);
    merge.finish(task);
  }
};

}  // namespace tw::hopper
