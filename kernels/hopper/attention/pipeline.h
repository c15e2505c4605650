// The shared memory of a Hopper attention block, as its loading and its multiplying warps see it.
#pragma once

#include "hopper/tma.h"
#include "portable/attention/task.h"

namespace tw::hopper {

// What the loader tells the others about a streamed tile. It travels with the first operand.
struct alignas(16) Notice {
  int column;
  int head;
  uint32_t flags;
  float key_scale;  // 8-bit only
  float value_scale;

  enum Flag : uint32_t { crosses_begin = 1, crosses_end = 2, last = 4 };

  TW_INLINE bool is_last() const { return (flags & last) != 0; }
  TW_INLINE bool crosses_an_edge() const { return (flags & (crosses_begin | crosses_end)) != 0; }
  TW_INLINE Visit visit() const {
    return {column, head, (flags & crosses_begin) != 0, (flags & crosses_end) != 0};
  }
};

// The two streamed operands have a ring each, since one is finished with well before the other.
// A tile is a sequence of blocks, each 128 bytes of every line.
template <class T, AttentionConfig config>
class Pipeline {
  const uint32_t base_ = shared_address(shared_memory());

 public:
  static constexpr int element_size = config.eight_bit ? 1 : sizeof(T);

  // TMA cannot zero what lies past a sequence's end, nor follow small pages, so threads copy those.
  static constexpr bool gathers = config.ragged && !config.eight_bit;
  static constexpr int gathering_threads = 128;

  Ring residents = {base_, config.resident_stages};
  Ring firsts = {base_ + 128, config.stages};
  Ring seconds = {base_ + 256, config.stages};

  // Every thread of the block calls it.
  TW_INLINE void initialize() const {
    if (warp_index() == 0) {
      const int loaders = 1 + (gathers ? gathering_threads : 0);
      residents.initialize(loaders, config.warps);
      firsts.initialize(loaders + lane_count - 1, config.warps * lane_count);
      seconds.initialize(loaders, config.warps);
    }
    if constexpr (config.eight_bit) {
      write_ones();
    }
    publish_barriers(thread_count(config));
  }

  template <bool second>
  TW_INLINE Ring& ring() {
    return second ? seconds : firsts;
  }

  // The tiles at the rings' present stages.
  template <bool second>
  TW_INLINE uint32_t resident() const {
    return base_ + tiles_offset(config) + residents.stage() * config.resident_bytes(element_size) +
           (second ? config.rows * config.head_size * element_size : 0);
  }

  template <bool second>
  TW_INLINE uint32_t streamed() const {
    return base_ + tiles_offset(config) +
           config.resident_stages * config.resident_bytes(element_size) +
           (second ? seconds : firsts).stage() * config.stage_bytes(element_size) +
           (second ? config.columns * config.head_size * element_size : 0);
  }

  TW_INLINE Notice& notice() const {
    return reinterpret_cast<Notice*>(shared_pointer(base_ + 512))[firsts.stage()];
  }

  TW_INLINE QueryStatistics* statistics() const {
    return reinterpret_cast<QueryStatistics*>(shared_pointer(base_ + 1024)) +
           firsts.stage() * config.columns;
  }

  // For a multiplying warp that is done with a ring's stage.
  static TW_INLINE void release(Ring& ring) {
    sync_warp();
    if (lane_index() == 0) {
      ring.empty(ring.stage()).arrive();
    }
    ring.advance();
  }

  // Each lane has read the notice, and so arrives for itself.
  TW_INLINE void release_first() {
    firsts.empty(firsts.stage()).arrive();
    firsts.advance();
  }

  // For a multiplying warp with no rows in a forward task.
  TW_INLINE void let_task_pass() {
    acquire(residents);
    release(residents);
#pragma unroll 1
    for (bool is_last = false; !is_last;) {
      acquire(firsts);
      is_last = notice().is_last();
      release_first();
      acquire(seconds);
      release(seconds);
    }
  }

  static TW_INLINE void acquire(const Ring& ring) {
    ring.wait_until_full();
    if constexpr (gathers) {
      publish_shared_writes();
    }
  }

 private:
  static_assert(config.stages <= 8);

  // They end each stage, where no load reaches.
  TW_INLINE void write_ones() const {
    constexpr uint32_t four_in_e4m3 = 0x38383838;
    if (4 * thread_index() < config.ones() * config.columns) {
      const uint32_t first =
          streamed<true>() + config.value_size * config.columns + 4 * thread_index();
#pragma unroll
      for (int stage = 0; stage < config.stages; ++stage) {
        *reinterpret_cast<uint32_t*>(shared_pointer(first + stage * config.stage_bytes(1))) =
            four_in_e4m3;
      }
      publish_shared_writes();
    }
  }
};

constexpr int every_warpgroup = -1;

// Calls work(task, warpgroup) for each of this block's tasks that has rows. Tasks come sorted by
// size, so blocks take them in alternating directions and end up with nearly equal shares.
//
// An 8-bit warpgroup runs much faster alone. So if the last round would leave enough blocks idle,
// each warpgroup's rows go to a block of their own.
template <AttentionConfig config, class Work>
TW_INLINE void for_each_task(const AttentionArguments& arguments, Work work) {
  constexpr uint32_t warpgroups = config.warps / 4;
  uint32_t place = block_index();
#pragma unroll 1
  for (uint32_t first = 0; first < arguments.work.grid.count; first += block_count()) {
    const uint32_t left = arguments.work.grid.count - first;
    const bool spreads = config.eight_bit && left <= block_count() / warpgroups;
    const uint32_t index = spreads ? place / warpgroups : place;
    if (index >= left) {
      return;
    }
    const Task<config> task(arguments, first + index);
    if (!task.is_empty()) {
      work(task, spreads ? static_cast<int>(place % warpgroups) : every_warpgroup);
    }
    place = block_count() - 1 - place;
  }
}

}  // namespace tw::hopper
