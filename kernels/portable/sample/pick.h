// The second of sampling's two kernels: a block for each row picks among its segments.
//
// With top-k or top-p that block must first find the least logit that is kept. It narrows a range
// of values by histograms, and reads only the segments whose largest logit reaches the range. The
// histograms are of integers, so the order of their additions does not matter.
#pragma once

#include "portable/sample/share.h"

namespace tw::portable {

// What the whole block finds out about its row.
template <int threads>
class SampledRow {
 public:
  TW_INLINE explicit SampledRow(const SampleArguments& arguments)
      : problem_(arguments.problem), share_(arguments) {}

  [[nodiscard]] TW_INLINE Candidate best_of_segments() const {
    Candidate best;
    share_.visit_segments([&](Candidate top) { best.offer(top); });
    return best_in_block(best);
  }

  [[nodiscard]] TW_INLINE Candidate draw_filtered(float largest, uint32_t position) {
    float least = -largest_float;
    if (problem_.top_k > 0) {
      // The k-th largest logit is at least the k-th largest of the segments' maxima.
      const auto one = [](float /*logit*/) { return 1U; };
      least = raise<true>(least, largest, problem_.top_k, one);
      least = raise<false>(least, largest, problem_.top_k, one);
    }
    if (problem_.top_p < 1) {
      least = raise_to_top_p(least, largest);
    }
    const GumbelNoise noise(problem_.seed, block_index(), position);
    Candidate best;
    share_.visit_tokens(least, [&](float logit, int token) {
      best.offer({logit + problem_.temperature * GumbelNoise::of(noise.bits(token)), token});
    });
    return best_in_block(best);
  }

 private:
  static constexpr int warps = threads / lane_count;
  static_assert(warps <= lane_count);

  struct Shared {
    uint32_t bins[threads];
    uint32_t warp_counts[warps];
    float warp_sums[warps];
    Candidate warp_best[warps];
    uint32_t found_bin;
    uint32_t found_before;  // the weight of the bins before it
  };
  static_assert(sizeof(Shared) <= SampleArguments::shared_bytes);

  static TW_INLINE Shared& shared() { return *reinterpret_cast<Shared*>(shared_memory()); }

  // Integers in the order of the floats, with -0 as 0.
  static TW_INLINE int32_t rank_of(float value) {
    const auto bits = bit_cast<int32_t>(value);
    return bits < 0 ? -(bits & 0x7fffffff) : bits;
  }
  static TW_INLINE float value_of(int32_t rank) {
    return rank < 0 ? -bit_cast<float>(-rank) : bit_cast<float>(rank);
  }

  static TW_INLINE Candidate best_in_block(Candidate best) {
    best = best_in_warp(best);
    if (lane_index() == 0) {
      shared().warp_best[thread_index() / lane_count] = best;
    }
    sync_block();
    return best_in_warp(shared().warp_best[lane_index() % warps]);
  }

  [[nodiscard]] TW_INLINE float raise_to_top_p(float least, float largest) {
    float sum = 0;
    share_.visit_logits(least, [&](float logit) { sum += problem_.weight(logit, largest); });
    sum = across_lanes<lane_count>(sum, plus);
    if (lane_index() == 0) {
      shared().warp_sums[thread_index() / lane_count] = sum;
    }
    sync_block();
    const float scale =
        0x1p31F / across_lanes<warps>(shared().warp_sums[lane_index() % warps], plus);
    const uint32_t wanted = larger(1U, static_cast<uint32_t>(problem_.top_p * 0x1p31F));
    return raise<false>(least, largest, wanted, [&](float logit) {
      // NOLINTNEXTLINE(bugprone-incorrect-roundings): it is never negative
      return static_cast<uint32_t>(problem_.weight(logit, largest) * scale + 0.5F);
    });
  }

  // The highest value from which on the logits, or the segments' maxima, weigh `wanted`; or `least`
  // if they never do.
  template <bool maxima, class Weigh>
  [[nodiscard]] TW_INLINE float raise(float least, float largest, uint32_t wanted,
                                      const Weigh& weigh) {
    int32_t top = rank_of(largest);
    uint32_t span = static_cast<uint32_t>(top) - static_cast<uint32_t>(rank_of(least));
    while (span > 0) {
      int shift = 0;
      while (span >> shift >= threads) {
        ++shift;
      }
      shared().bins[thread_index()] = 0;
      sync_block();
      const auto add = [&](float logit) {
        const uint32_t depth = static_cast<uint32_t>(top) - static_cast<uint32_t>(rank_of(logit));
        if (const uint32_t weight = weigh(logit); depth <= span && weight > 0) {
          add_to_shared(&shared().bins[depth >> shift], weight);
        }
      };
      if constexpr (maxima) {
        share_.visit_segments([&](Candidate best) { add(best.score); });
      } else {
        share_.visit_logits(value_of(top - span), add);
      }
      if (!find_bin(wanted)) {
        return least;
      }
      const uint32_t skipped = shared().found_bin << shift;
      wanted -= shared().found_before;
      top = static_cast<int32_t>(top - skipped);
      span = smaller(span - skipped, (1U << shift) - 1);
    }
    return value_of(top);
  }

  // Finds the bin in which the running sum reaches `wanted`, if there is one.
  static TW_INLINE bool find_bin(uint32_t wanted) {
    sync_block();
    const uint32_t own = shared().bins[thread_index()];
    const uint32_t in_warp = running_sum(own);
    if (lane_index() == lane_count - 1) {
      shared().warp_counts[thread_index() / lane_count] = in_warp;
    }
    sync_block();
    const uint32_t warp_count = lane_index() < warps ? shared().warp_counts[lane_index()] : 0;
    const uint32_t through_warp = running_sum(warp_count);
    const uint32_t before = read_lane(through_warp - warp_count, warp_index()) + in_warp - own;
    if (before < wanted && wanted <= before + own) {
      shared().found_bin = thread_index();
      shared().found_before = before;
    }
    sync_block();
    return read_lane(through_warp, lane_count - 1) >= wanted;
  }

  static TW_INLINE uint32_t running_sum(uint32_t value) {
#pragma unroll
    for (int distance = 1; distance < lane_count; distance *= 2) {
      const uint32_t earlier = read_lane(value, larger(lane_index() - distance, 0));
      value += lane_index() >= distance ? earlier : 0;
    }
    return value;
  }

  const Sample& problem_;
  RowShare<threads> share_;
};

// It never lets the next kernel start early, so that one may read the positions before its wait.
template <bool filters>
struct PickToken {
  using Arguments = SampleArguments;
  static constexpr int threads = filters ? Arguments::filter_threads : Arguments::pick_threads;

  static TW_INLINE void run(const Arguments& arguments) {
    SampledRow<threads> row(arguments);
    warm(arguments);
    wait_for_earlier_kernels();
    const uint32_t position = arguments.problem.position(block_index());
    Candidate best = row.best_of_segments();
    if (filters && best.token != Candidate::none) {
      sync_block();
      best = row.draw_filtered(best.score, position);
    }
    if (thread_index() == 0) {
      if (best.token == Candidate::none) {
        arguments.fault.raise(Fault::logits, block_index());
        best.token = 0;
      }
      arguments.problem.finish(block_index(), position, best.token);
    }
  }
};

}  // namespace tw::portable
