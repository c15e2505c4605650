#include "cpu/linear/arena.h"

#include <sys/mman.h>
#include <unistd.h>

#include "cpu/memory.h"
#include "cpu/prefetcher.h"

namespace tw::cpu {
namespace {

// Only the pages that are written take memory. Blocks of over a quarter of this stand alone.
constexpr size_t chunk_bytes = size_t{64} << 20;

// Gives a block's whole pages back at once, so that its neighbours do not keep them in use.
void release_pages(const std::byte* block, size_t bytes) {
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const uintptr_t begin = round_up(reinterpret_cast<uintptr_t>(block), page);
  const uintptr_t end = reinterpret_cast<uintptr_t>(block + bytes) / page * page;
  if (begin < end) {
    madvise(reinterpret_cast<void*>(begin), end - begin, MADV_DONTNEED);
  }
}

}  // namespace

std::shared_ptr<std::byte> allocate_from_arena(size_t bytes) {
  if (bytes > chunk_bytes / 4) {
    return allocate_memory(bytes);
  }
  // Each thread fills a chunk of its own, which lives as long as any block in it.
  thread_local std::weak_ptr<std::byte> current;
  thread_local size_t used = 0;
  std::shared_ptr<std::byte> chunk = current.lock();
  if (chunk == nullptr || used + bytes > chunk_bytes) {
    chunk = allocate_memory(chunk_bytes);
    current = chunk;
    used = 0;
  }
  std::byte* block = chunk.get() + used;
  used += round_up(bytes, cache_line);
  return {block, [chunk, bytes](const std::byte* freed) { release_pages(freed, bytes); }};
}

}  // namespace tw::cpu
