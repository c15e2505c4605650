// The TMA unit: one thread asks it to copy a box of a tensor between global and shared memory.
// It reads zeros outside the tensor, and writes nothing there.
#pragma once

#include "common/gemm_arguments.h"
#include "hopper/barrier.h"

namespace tw::hopper {

// A box's corner, from the contiguous axis outwards.
struct Coordinates {
  int x;
  int y;
  int z;
  int w;
};

TW_INLINE void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

// Brings a box into L2. That is where other kernels' writes land too, so it cannot go stale.
TW_INLINE void prefetch_box(const TensorMap& map, const Coordinates& at) {
  asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1, %2, %3, %4}];" ::"l"(&map),
               "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w));
}

// The same for a run of whole, aligned 16 bytes.
TW_INLINE void prefetch_run(const void* start, int bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start), "r"(bytes));
}

// These carry no L2 hint: even evict_normal slows a 1024^3 GEMM by a third.
TW_INLINE void load_box(uint32_t to, const TensorMap& map, const Coordinates& at, Barrier done) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(to),
      "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w), "r"(done.address)
      : "memory");
}

// Loads a box to the same address, and signals the same barrier, in each block of the mask `ranks`.
TW_INLINE void multicast_box(uint32_t to, const TensorMap& map, const Coordinates& at, Barrier done,
                             uint16_t ranks) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster [%0], [%1, {%2, %3, %4, %5}], [%6], %7;" ::"r"(to),
      "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w), "r"(done.address), "h"(ranks)
      : "memory");
}

// Each thread that wrote shared memory calls this before TMA or wgmma is told to read it.
TW_INLINE void publish_shared_writes() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

TW_INLINE void store_box(const TensorMap& map, const Coordinates& at, uint32_t from) {
  asm volatile(
      "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%1, %2, %3, %4}], [%5];"
      "cp.async.bulk.commit_group;" ::"l"(&map),
      "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w), "r"(from)
      : "memory");
}

// Waits until this thread's stores, but for the latest `pending`, have read their shared memory.
template <int pending>
TW_INLINE void wait_for_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(pending) : "memory");
}

}  // namespace tw::hopper
