// The rings through which the streaming loop's warps get their tiles of weights.
#pragma once

#include "common/arithmetic.h"
#include "portable/static_for.h"

namespace tw::portable {

// A block's tiles, and where its warps' rings lie in shared memory.
struct BlockTiles {
  const char* data;
  int count;
  int run;  // the tiles that each warp takes, while they last
  uint32_t slots;
  uint32_t barriers;

  template <int tile_bytes>
  TW_INLINE const char* start(int warp) const {
    return data + int64_t{warp * run} * tile_bytes;
  }
  // May be negative.
  TW_INLINE int count_of(int warp) const { return smaller(run, count - warp * run); }
};

// Brings a warp's tiles to it in turn.
template <int tile_bytes, int warps, int stages>
class CopyRing {
 public:
  TW_INLINE CopyRing(const BlockTiles& tiles, int warp, int lane)
      : slots_(tiles.slots + warp * stages * tile_bytes),
        from_(tiles.start<tile_bytes>(warp) + 16 * lane),
        left_(tiles.count_of(warp)),
        lane_(lane) {
#pragma unroll 1
    for (int stage = 0; stage < stages; ++stage) {
      refill(stage);
    }
  }

  TW_INLINE const char* front() const {
    wait_for_copies<stages - 1>();
    sync_warp();
    return shared_pointer(slots_ + stage_ * tile_bytes);
  }

  TW_INLINE void pop() {
    sync_warp();
    refill(stage_);
    stage_ = stage_ + 1 == stages ? 0 : stage_ + 1;
  }

 private:
  TW_INLINE void refill(int stage) {
    if (left_-- > 0) {
      static_for<divide_up(tile_bytes, 512)>([&](int part) {
        if (512 * (part + 1) <= tile_bytes || 512 * part + 16 * lane_ < tile_bytes) {
          start_copy(slots_ + stage * tile_bytes + 512 * part + 16 * lane_, from_ + 512 * part);
        }
      });
      from_ += tile_bytes;
    }
    close_copy_group();
  }

  uint32_t slots_;
  const char* from_;
  int left_;
  int lane_;
  int stage_ = 0;
};

}  // namespace tw::portable
