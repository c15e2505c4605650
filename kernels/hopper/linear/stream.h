// The streaming loop with its rings filled by TMA. A kernel's early loads then do not queue ahead
// of the ordinary ones that the kernel before it is waiting for.
#pragma once

#include "hopper/linear/bulk.h"
#include "portable/linear/stream.h"

namespace tw::hopper {

template <int tile_bytes, int stages>
class BulkRing {
 public:
  TW_INLINE BulkRing(uint32_t slots, uint32_t barriers, const char* from, int count, int lane)
      : slots_(slots), barriers_(barriers), from_(from), left_(count) {
    if (lane < stages) {
      full(lane).initialize(1);
    }
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    sync_warp();
#pragma unroll 1
    for (int stage = 0; stage < stages; ++stage) {
      refill(stage);
    }
  }

  TW_INLINE void prefetch(int tiles) const {
    if (smaller(tiles, left_) > 0 && elect_lane()) {
      prefetch_bytes(from_, smaller(tiles, left_) * tile_bytes);
    }
  }

  TW_INLINE const char* front() const {
    full(stage_).wait(parity_);
    return shared_pointer(slots_ + stage_ * tile_bytes);
  }

  TW_INLINE void pop() {
    sync_warp();
    refill(stage_);
    if (++stage_ == stages) {
      stage_ = 0;
      parity_ ^= 1;
    }
  }

 private:
  TW_INLINE Barrier full(int stage) const {
    return {barriers_ + 8 * stage};
  }

  TW_INLINE void refill(int stage) {
    if (left_-- > 0 && elect_lane()) {
      full(stage).arrive_expecting(tile_bytes);
      load_bytes_once(slots_ + stage * tile_bytes, from_, tile_bytes, full(stage));
    }
    from_ += tile_bytes;
  }

  uint32_t slots_;
  uint32_t barriers_;
  const char* from_;
  int left_;
  int stage_ = 0;
  int parity_ = 0;
};

template <class Block, class X, RowFormat format, LinearConfig config>
using Stream = portable::Stream<Block, X, format, config, BulkRing>;

}  // namespace tw::hopper
