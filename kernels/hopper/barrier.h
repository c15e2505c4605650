// Barriers between the warps of a block, and the ring of stages that is built on them.
#pragma once

#include "hopper/cluster.h"

namespace tw::hopper {

// True in one lane of the warp. The compiler knows that, and gives the lane's work uniform
// registers.
TW_INLINE bool elect_lane() {
  int elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected != 0;
}

// A barrier for `threads` threads only. `id` is 0 to 15.
TW_INLINE void sync_threads(int id, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

// Counts this warp in at such a barrier, and goes on.
TW_INLINE void signal_threads(int id, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

// An mbarrier. A phase ends when all its arrivals, and all the bytes they announced, are in.
struct Barrier {
  uint32_t address;

  TW_INLINE void initialize(int arrivals) const {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }

  TW_INLINE void arrive() const {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(address) : "memory");
  }

  TW_INLINE void arrive_in_block(int rank) const {
    asm volatile(
        "mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(address_in_block(address, rank))
        : "memory");
  }

  TW_INLINE void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }

  // Arrives once the copies that this thread has started are done.
  TW_INLINE void arrive_after_copies() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(address) : "memory");
  }

  // Waits for the end of a phase of this parity. On a new barrier, a wait for parity 1 passes.
  TW_INLINE void wait(int parity) const {
    asm volatile(
        "{ .reg .pred done;"
        "again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1;"
        "@!done bra again; }" ::"r"(address),
        "r"(parity)
        : "memory");
  }
};

// Lets all threads of the cluster, and the TMA unit, use barriers that have just been initialised.
// Every thread calls it, but warps may do so from different branches.
TW_INLINE void publish_barriers(int threads) {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  sync_threads(0, threads);
  if (cluster_size() > 1) {
    meet_cluster();
  }
}

// One thread's position in a ring of stages. The loader waits until a stage is empty and has TMA
// fill it; its readers wait until it is full, and release it.
class Ring {
 public:
  static constexpr int barrier_bytes_per_stage = 16;

  TW_INLINE Ring(uint32_t barriers, int stages) : barriers_(barriers), stages_(stages) {}

  // Called by one whole warp. A stage is filled by `loaders` threads and emptied by `releases`.
  TW_INLINE void initialize(int loaders, int releases) const {
    if (lane_index() < stages_) {
      full(lane_index()).initialize(loaders);
      empty(lane_index()).initialize(releases);
    }
  }

  TW_INLINE int stage() const { return stage_; }
  TW_INLINE Barrier full(int stage) const { return {barriers_ + stage * barrier_bytes_per_stage}; }
  TW_INLINE Barrier empty(int stage) const { return {full(stage).address + 8}; }

  TW_INLINE void wait_until_full() const { full(stage_).wait(parity_); }
  TW_INLINE void wait_until_empty() const { empty(stage_).wait(parity_ ^ 1); }

  TW_INLINE void advance() {
    if (++stage_ == stages_) {
      stage_ = 0;
      parity_ ^= 1;
    }
  }

  // For a loader: waits until all that it has loaded has been released.
  TW_INLINE void wait_until_drained() {
    for (int stage = 0; stage < stages_; ++stage) {
      wait_until_empty();
      advance();
    }
  }

  TW_INLINE void skip(int count) {
    parity_ ^= (stage_ + count) / stages_ & 1;
    stage_ = (stage_ + count) % stages_;
  }

 private:
  uint32_t barriers_;
  int stages_;
  int stage_ = 0;
  int parity_ = 0;
};

}  // namespace tw::hopper
