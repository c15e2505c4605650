#include "cpu/linear/arena.h"

#include "cpu/memory.h"
#include "cpu/prefetcher.h"
#include "os/per_thread.h"

namespace tw::cpu {
namespace {

// Only the pages that are written take memory. Blocks of over a quarter of this stand alone.
constexpr size_t chunk_bytes = size_t{64} << 20;

// Each thread fills a chunk of its own, which lives as long as any block in it.
struct Filling {
  std::weak_ptr<std::byte> chunk;
  size_t used = 0;
};

}  // namespace

std::shared_ptr<std::byte> allocate_from_arena(size_t bytes) {
  if (bytes > chunk_bytes / 4) {
    return allocate_memory(bytes);
  }
  auto& [current, used] = os::per_thread<Filling>();
  std::shared_ptr<std::byte> chunk = current.lock();
  if (chunk == nullptr || used + bytes > chunk_bytes) {
    chunk = allocate_memory(chunk_bytes);
    current = chunk;
    used = 0;
  }
  std::byte* block = chunk.get() + used;
  used += round_up(bytes, cache_line);
  // A block's whole pages go back at once, so that its neighbours do not keep them in use.
  return {block, [chunk, bytes](const std::byte* freed) {
            os::advise(freed, bytes, os::Advice::discard);
          }};
}

}  // namespace tw::cpu
