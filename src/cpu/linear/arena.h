// Memory for packed weights, which lie side by side in huge pages.
//
// Small pages can cost a fifth of the bandwidth. A model's matrices take a few MiB each, so apart
// they would either have much of their bytes in small pages, or waste as much on padding.
#pragma once

#include <cstddef>
#include <memory>

namespace tw::cpu {

// Aligned to a cache line, and not cleared. Fails with TW_ERROR_MEMORY.
std::shared_ptr<std::byte> allocate_from_arena(size_t bytes);

}  // namespace tw::cpu
