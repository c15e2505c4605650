#pragma once

#include <unistd.h>

#include "base/settings.h"
#include "hsa/hsa.h"
#include "machine/memory.h"

namespace tw::sim::hsa {

// A pool's handle is its agent's, followed by a byte of its flags. LDS has none.
struct Pool {
  uint64_t handle;

  [[nodiscard]] int gpu() const { return gpu_of(static_cast<Agent>(handle >> 8)); }
  [[nodiscard]] uint32_t flags() const { return handle & 0xff; }
  [[nodiscard]] bool is_shared() const { return flags() == 0; }

  [[nodiscard]] uint64_t bytes() const {
    if (is_shared()) {
      return settings().target.shared_bytes;
    }
    return gpu() == no_gpu ? sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)
                           : settings().memory_bytes;
  }
};

}  // namespace tw::sim::hsa
