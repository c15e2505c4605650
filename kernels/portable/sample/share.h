// How the threads of the sampling kernels share out a row of logits.
#pragma once

#include "common/sample.h"
#include "portable/lanes.h"

namespace tw::portable {

TW_INLINE Candidate best_in_warp(Candidate best) {
#pragma unroll
  for (int distance = 1; distance < lane_count; distance *= 2) {
    best.offer({exchange_lanes(best.score, distance), exchange_lanes(best.token, distance)});
  }
  return best;
}

// A warp calls visit(logit, token) for the logits of a segment that are at least `least`.
template <class Visit>
TW_INLINE void visit_segment(const Sample& problem, int row, int segment, float least,
                             const Visit& visit) {
  constexpr int count = sample_segment / lane_count;
  const int first = segment * sample_segment + lane_index();
  const float* logits = problem.logits + row * problem.row_stride;
  float values[count];
#pragma unroll
  for (int index = 0; index < count; ++index) {
    const int token = first + index * lane_count;
    values[index] = token < problem.size ? bounded_logit(logits[token]) : -infinity();
  }
#pragma unroll
  for (int index = 0; index < count; ++index) {
    if (values[index] >= least) {
      visit(values[index], first + index * lane_count);
    }
  }
}

// A thread's share of the block's row, once ScanLogits has run. Lanes may go separate ways in here.
template <int threads>
class RowShare {
 public:
  TW_INLINE explicit RowShare(const SampleArguments& arguments)
      : problem_(arguments.problem),
        segments_(arguments.segments),
        best_(arguments.best + int64_t{block_index()} * segments_) {}

  // Calls body(the segment's best).
  template <class Body>
  TW_INLINE void visit_segments(const Body& body) const {
    for (int segment = thread_index(); segment < segments_; segment += threads) {
      body(best_[segment]);
    }
  }

  // Calls body(logit, token) for the logits from `least` up.
  template <class Body>
  TW_INLINE void visit_tokens(float least, const Body& body) const {
#pragma unroll 1
    for (int segment = warp_; segment < segments_; segment += threads / lane_count) {
      if (best_[segment].score >= least) {
        visit_segment(problem_, block_index(), segment, least, body);
      }
    }
  }

  // Calls body(logit) for the same. `least` never falls from one call to the next, so once few
  // logits are left they stay in registers.
  template <class Body>
  TW_INLINE void visit_logits(float least, const Body& body) {
    if (count_ <= slots) {
#pragma unroll
      for (int slot = 0; slot < slots; ++slot) {
        if (slot < count_ && kept_[slot] >= least) {
          body(kept_[slot]);
        }
      }
      return;
    }
    count_ = 0;
    visit_tokens(least, [&](float logit, int /*token*/) {
#pragma unroll
      for (int slot = slots - 1; slot > 0; --slot) {
        kept_[slot] = kept_[slot - 1];
      }
      kept_[0] = logit;
      ++count_;
      body(logit);
    });
  }

 private:
  static constexpr int slots = 6;

  const Sample& problem_;
  int warp_ = warp_index();
  int segments_;
  const Candidate* best_;
  float kept_[slots] = {};
  int count_ = slots + 1;
};

}  // namespace tw::portable
