// Fetches the next block of an operand while a micro-kernel works on this one.
//
// The hardware's prefetchers lose track of a block's many short rows, and a burst of prefetches
// stalls the core. So the micro-kernel takes one small step through the next block at each of its
// own, and memory and arithmetic run side by side.
#pragma once

#include <cstdint>

#include "common/arithmetic.h"
#include "cpu/isa/architecture.h"

namespace tw::cpu {

inline constexpr int64_t cache_line = 64;

class Prefetcher {
 public:
  void rest() { count_ = 0; }

  // Sets out to cover `runs` runs of `run_bytes`, `stride` bytes apart, in `steps` steps.
  void aim(const void* data, int64_t runs, int64_t run_bytes, int64_t stride, int64_t steps) {
    next_ = reinterpret_cast<intptr_t>(data);
    if (stride == run_bytes) {
      run_bytes *= runs;
      stride = run_bytes;
      runs = 1;
    }
    const bool is_aligned = (next_ | stride) % cache_line == 0;
    run_bytes_ = round_up(run_bytes + (is_aligned ? 0 : cache_line - 1), cache_line);
    gap_ = stride - run_bytes_;
    const int64_t per_step = divide_up(runs * run_bytes_, larger<int64_t>(steps, 1));
    count_ = smaller(divide_up(per_step, cache_line), max_count);
    advance_ = count_ > 1 ? smaller(divide_up(per_step, count_), cache_line) : per_step;
    left_ = run_bytes_ - advance_ - 1;
  }

  [[gnu::always_inline]] void step() {
    for (int64_t index = 0; index < count_; ++index) {
      prefetch_line(reinterpret_cast<const void*>(next_));
      // All ones at the end of a run, where a branch would be mispredicted.
      const int64_t is_at_end = left_ >> 63;
      next_ += advance_ + (is_at_end & gap_);
      left_ = (left_ - advance_) + (is_at_end & run_bytes_);
    }
  }

  // A loop steps a local copy, which stays in registers, and then brings the original up to it.
  [[gnu::always_inline]] void catch_up(const Prefetcher& copy) {
    next_ = copy.next_;
    left_ = copy.left_;
  }

 private:
  static constexpr int64_t max_count = 8;

  intptr_t next_ = 0;  // not a pointer, as it may end up just past the operand
  int64_t left_ = 0;   // bytes of this run after the next prefetch, less one
  int64_t run_bytes_ = 0;
  int64_t gap_ = 0;      // from the end of one run to the next
  int64_t count_ = 0;    // prefetches in a step
  int64_t advance_ = 0;  // bytes from one to the next
};

}  // namespace tw::cpu
