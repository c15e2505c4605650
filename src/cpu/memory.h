// Host memory: buffers, and the scratch that ops work in.
#pragma once

#include <cstddef>
#include <memory>

#include "os/memory.h"

namespace tw::cpu {

struct FreeMemory {
  void operator()(void* block) const { os::free_aligned(block); }
};
using Memory = std::unique_ptr<std::byte, FreeMemory>;

// Aligned to 256 bytes, and not cleared. Fails with TW_ERROR_MEMORY.
Memory allocate_memory(size_t bytes);

// The calling thread's scratch, valid until it asks again. The thread keeps it until it ends: fresh
// pages would cost more than a small op does. Ops bound what they ask for, whatever their sizes.
std::byte* scratch_memory(size_t bytes);

}  // namespace tw::cpu
