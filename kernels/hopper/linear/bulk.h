// Copies of plain runs of bytes by the TMA unit. Addresses and sizes are multiples of 16.
#pragma once

#include "hopper/barrier.h"

namespace tw::hopper {

TW_INLINE void load_bytes(uint32_t to, const void* from, int bytes, Barrier done) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(to),
      "l"(from), "r"(bytes), "r"(done.address)
      : "memory");
}

// The same for bytes that nothing will read again soon, which then push nothing else out of L2.
TW_INLINE void load_bytes_once(uint32_t to, const void* from, int bytes, Barrier done) {
  uint64_t policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1], %2, [%3], %4;" ::"r"(to),
      "l"(from), "r"(bytes), "r"(done.address), "l"(policy)
      : "memory");
}

}  // namespace tw::hopper
