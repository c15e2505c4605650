// Fetches the next block of an operand while a micro-kernel works on this one.
//
// The hardware's prefetchers lose track of a block's many short rows, and a burst of prefetches
// stalls the core. So the micro-kernel takes one small step through the next block at each of its
// own, and memory and arithmetic run side by side.
#pragma once

#include <cstdint>

#include "common/arithmetic.h"

namespace tw::cpu {

inline constexpr int64_t cache_line = 64;

class Prefetcher {
 public:
  // Fetches nothing.
  Prefetcher() = default;

  // Covers `runs` runs of `run_bytes`, `stride` bytes apart, in `steps` steps.
  Prefetcher(const void* data, int64_t runs, int64_t run_bytes, int64_t stride, int64_t steps)
      : next_(reinterpret_cast<intptr_t>(data)), run_bytes_(run_bytes), stride_(stride) {
    if (stride == run_bytes) {
      run_bytes_ = stride_ = runs * run_bytes;
      runs = 1;
    }
    if ((next_ | stride_) % cache_line != 0) {
      run_bytes_ += cache_line - 1;
    }
    run_end_ = next_ + run_bytes_;
    const int64_t lines_per_run = divide_up(run_bytes_, cache_line);
    const int64_t per_step =
        divide_up(runs * lines_per_run * cache_line, larger<int64_t>(steps, 1));
    count_ = smaller(divide_up(per_step, cache_line), max_count);
    advance_ = count_ > 1 ? smaller(divide_up(per_step, count_), cache_line) : per_step;
  }

  [[nodiscard]] bool is_idle() const { return count_ == 0; }

  [[gnu::always_inline]] void step() {
    for (int64_t index = 0; index < count_; ++index) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): it may be just past the operand.
      __builtin_prefetch(reinterpret_cast<const void*>(next_), 0, 2);
      next_ += advance_;
      if (next_ >= run_end_) {
        run_end_ += stride_;
        next_ = run_end_ - run_bytes_;
      }
    }
  }

 private:
  static constexpr int64_t max_count = 8;

  intptr_t next_ = 0;
  intptr_t run_end_ = 0;
  int64_t run_bytes_ = 0;
  int64_t stride_ = 0;
  int64_t count_ = 0;    // prefetches in a step
  int64_t advance_ = 0;  // bytes from one to the next
};

}  // namespace tw::cpu
