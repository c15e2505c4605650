// The streaming loop with its rings filled by TMA, at a pace.
//
// Were a waiting kernel to ask for all its rings at once, the few loads that the running kernel
// depends on would queue behind them for microseconds. So one thread of an extra warp makes the
// first fill, which it can do no faster than memory delivers. Then each warp refills its own ring.
#pragma once

#include "hopper/linear/bulk.h"
#include "portable/linear/stream.h"

namespace tw::hopper {

template <int tile_bytes, int warps, int stages>
class BulkRing {
 public:
  TW_INLINE BulkRing(const portable::BlockTiles& tiles, int warp, int /*lane*/)
      : slots_(slot(tiles, warp, 0)),
        barriers_(barrier(tiles, warp, 0).address),
        from_(tiles.start<tile_bytes>(warp) + stages * tile_bytes),
        left_(tiles.count_of(warp) - stages) {
    if (warp < warps && elect_lane()) {
      static_for<stages>([&](int stage) { full(stage).initialize(1); });
      asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
      fill(tiles, warp, 0);
    }
    sync_block();
  }

  // The extra warp's whole life.
  static TW_INLINE void fill_rest(const portable::BlockTiles& tiles) {
    // Never true. But with this instruction in it a kernel gets all the registers that it may have,
    // and the pick counts on that to keep two of its blocks off one processor.
    if (tiles.count < 0) {
      asm volatile("setmaxnreg.dec.sync.aligned.u32 64;");
    }
    if (elect_lane()) {
#pragma unroll 1
      for (int stage = 1; stage < smaller(tiles.run, stages); ++stage) {
#pragma unroll 4
        for (int warp = 0; warp < warps; ++warp) {
          fill(tiles, warp, stage);
        }
      }
    }
  }

  TW_INLINE const char* front() const {
    full(stage_).wait(parity_);
    return shared_pointer(slots_ + stage_ * tile_bytes);
  }

  TW_INLINE void pop() {
    sync_warp();
    if (left_-- > 0 && elect_lane()) {
      load(slots_ + stage_ * tile_bytes, from_, full(stage_));
    }
    from_ += tile_bytes;
    if (++stage_ == stages) {
      stage_ = 0;
      parity_ ^= 1;
    }
  }

 private:
  static TW_INLINE uint32_t slot(const portable::BlockTiles& tiles, int warp, int stage) {
    return tiles.slots + (warp * stages + stage) * tile_bytes;
  }

  static TW_INLINE Barrier barrier(const portable::BlockTiles& tiles, int warp, int stage) {
    return {tiles.barriers + 8 * (warp * stages + stage)};
  }

  TW_INLINE Barrier full(int stage) const {
    return {barriers_ + 8 * stage};
  }

  static TW_INLINE void load(uint32_t to, const char* from, Barrier done) {
    done.arrive_expecting(tile_bytes);
    load_bytes_once(to, from, tile_bytes, done);
  }

  static TW_INLINE void fill(const portable::BlockTiles& tiles, int warp, int stage) {
    if (stage < tiles.count_of(warp)) {
      load(slot(tiles, warp, stage), tiles.start<tile_bytes>(warp) + stage * tile_bytes,
           barrier(tiles, warp, stage));
    }
  }

  uint32_t slots_;
  uint32_t barriers_;
  const char* from_;
  int left_;
  int stage_ = 0;
  int parity_ = 0;
};

template <class Block, class X, RowFormat format, OutputFormat output, LinearConfig config>
using Stream = portable::Stream<Block, X, format, output, config, BulkRing>;

}  // namespace tw::hopper
