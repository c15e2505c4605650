// One warp's share of the keys and values in the decoding loop, on their way through its own ring
// of stages. Warps take the tiles in turn, so any length spreads over all that it can keep busy.
#pragma once

#include "hopper/tma.h"
#include "portable/attention/operands.h"

namespace tw::hopper {

template <class T, AttentionConfig config>
class DecodeStream {
 public:
  using Keys = SharedTile<T, config.columns, config.head_size, true>;
  using Values = SharedTile<T, config.value_size, config.columns, false>;

  TW_INLINE DecodeStream(const Task<config>& task, uint32_t ring)
      : keys_(key_rows<T, false>(task)),
        values_(key_rows<T, true>(task)),
        ahead_(task, warp_index() * config.cluster + place_x(), config.warps * config.cluster),
        present_(ahead_),
        ring_(ring) {}

  // Asks the first tiles into L2, which needs no wait for the kernels that may still write them.
  TW_INLINE void prefetch() const {
    TileWalk<config> walk = ahead_;
#pragma unroll 1
    for (int tile = 0; tile < config.stages && !walk.is_done(); ++tile, walk.advance()) {
      prefetch_tile(keys_, walk.visit().column);
      prefetch_tile(values_, walk.visit().column);
    }
  }

  // Starts a group of copies for each stage. The first takes in whatever copies came before it.
  TW_INLINE void start() {
#pragma unroll 1
    for (int stage = 0; stage < config.stages; ++stage) {
      fill(stage);
    }
  }

  // Calls use(visit, keys, values) for each tile. The block's warps meet once, when their first
  // groups have arrived.
  template <class Use>
  TW_INLINE void for_each(Use use) {
    bool has_met = false;
#pragma unroll 1
    for (int stage = 0;; stage = stage + 1 == config.stages ? 0 : stage + 1) {
      wait_for_copies<config.stages - 1>();
      if (!has_met) {
        sync_block();
        has_met = true;
      }
      if (present_.is_done()) {
        return;
      }
      sync_warp();
      use(present_.visit(), Keys{tile(stage)}, Values{tile(stage) + Keys::bytes});
      sync_warp();
      fill(stage);
      present_.advance();
    }
  }

 private:
  TW_INLINE uint32_t tile(int stage) const {
    return ring_ + stage * config.stage_bytes(sizeof(T));
  }

  TW_INLINE void fill(int stage) {
    if (!ahead_.is_done()) {
      const int first = ahead_.visit().column;
      start_rows<lane_count, config.columns, Keys::line_bytes, Keys::line_bytes>(
          tile(stage), lane_index(), keys_, first);
      start_rows<lane_count, config.columns, Values::line_bytes, Values::line_bytes>(
          tile(stage) + Keys::bytes, lane_index(), values_, first);
      ahead_.advance();
    }
    close_copy_group();
  }

  // Rows with gaps between them would take an instruction each, and are left alone.
  static TW_INLINE void prefetch_tile(const Rows<T>& rows, int first) {
    if (rows.major == rows.length && elect_lane()) {
      prefetch_run(rows.start + first * rows.major,
                   smaller(rows.count - first, config.columns) * rows.length * sizeof(T));
    }
  }

  const Rows<T> keys_;
  const Rows<T> values_;
  TileWalk<config> ahead_;  // at the next tile to copy
  TileWalk<config> present_;
  const uint32_t ring_;
};

}  // namespace tw::hopper
