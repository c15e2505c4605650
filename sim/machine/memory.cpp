#include "machine/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "base/numbers.h"
#include "base/settings.h"

namespace tw::sim::memory {
namespace {

constexpr uint64_t margin = 16 * page_bytes;
constexpr size_t most_freed = 4096;

struct Regions {
  std::mutex mutex;
  std::map<uint64_t, Region> allocated;  // by the start of the margin
  std::vector<Region> locked;            // these may overlap
  std::deque<uint64_t> freed;
  std::map<int, uint64_t> in_use;
};

Regions& regions() {
  static Regions& all = *new Regions;
  return all;
}

// Pages cost nothing until they are touched, so a GPU may have more memory than its host.
uint8_t* map(size_t bytes) {
  void* block = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return block == MAP_FAILED ? nullptr : static_cast<uint8_t*>(block);
}

void forget_oldest_freed(Regions& all) {
  const auto oldest = all.allocated.find(all.freed.front());
  munmap(reinterpret_cast<void*>(oldest->first), oldest->second.bytes + 2 * margin);
  all.allocated.erase(oldest);
  all.freed.pop_front();
}

}  // namespace

void* allocate(Region request) {
  Regions& all = regions();
  const std::scoped_lock lock(all.mutex);
  uint64_t& in_use = all.in_use[request.gpu];
  const uint64_t capacity = request.gpu == no_gpu ? uint64_t{1} << 46 : settings().memory_bytes;
  uint8_t* mapping = request.bytes > capacity - in_use ? nullptr : map(request.bytes + 2 * margin);
  if (mapping == nullptr) {
    return nullptr;
  }
  in_use += request.bytes;
  request.margin = margin;
  request.begin = reinterpret_cast<uint64_t>(mapping + margin);
  // The host may store to fine-grained memory, and we would not see it.
  if (settings().check && request.gpu != no_gpu && request.flags == coarse_grained) {
    request.written = map(request.bytes);
  }
  all.allocated[request.begin - margin] = request;
  return mapping + margin;
}

bool release(void* block) {
  Regions& all = regions();
  const std::scoped_lock lock(all.mutex);
  const auto found = all.allocated.find(reinterpret_cast<uint64_t>(block) - margin);
  if (found == all.allocated.end() || found->second.is_freed) {
    return false;
  }
  Region& region = found->second;
  all.in_use[region.gpu] -= region.bytes;
  if (region.written != nullptr) {
    munmap(region.written, region.bytes);
  }
  region = {.begin = region.begin, .bytes = region.bytes, .margin = margin, .is_freed = true};
  madvise(block, region.bytes, MADV_DONTNEED);
  all.freed.push_back(found->first);
  if (all.freed.size() > (settings().check ? most_freed : 0)) {
    forget_oldest_freed(all);
  }
  return true;
}

void lock(void* block, size_t bytes) {
  const std::scoped_lock lock(regions().mutex);
  regions().locked.push_back(
      {.begin = reinterpret_cast<uint64_t>(block), .bytes = bytes, .is_locked = true});
}

void unlock(void* block) {
  const std::scoped_lock lock(regions().mutex);
  std::vector<Region>& locked = regions().locked;
  const auto found = std::ranges::find(locked, reinterpret_cast<uint64_t>(block), &Region::begin);
  if (found != locked.end()) {
    locked.erase(found);
  }
}

std::optional<Region> find(uint64_t address) {
  Regions& all = regions();
  const std::scoped_lock lock(all.mutex);
  const auto after = all.allocated.upper_bound(address);
  if (after != all.allocated.begin() && std::prev(after)->second.is_near(address)) {
    return std::prev(after)->second;
  }
  std::optional<Region> best;
  for (const Region& region : all.locked) {
    if (region.is_near(address) &&
        (!best || region.begin + region.bytes > best->begin + best->bytes)) {
      best = region;
    }
  }
  return best;
}

uint64_t bytes_in_use(int gpu) {
  const std::scoped_lock lock(regions().mutex);
  return regions().in_use[gpu];
}

void mark_written(void* block, size_t bytes) {
  const std::optional<Region> region = find(reinterpret_cast<uint64_t>(block));
  if (!region || region->written == nullptr) {
    return;
  }
  const uint64_t offset = reinterpret_cast<uint64_t>(block) - region->begin;
  if (offset < region->bytes) {
    std::memset(region->written + offset, 1, std::min(bytes, region->bytes - offset));
  }
}

void copy(void* to, const void* from, size_t bytes) {
  std::memmove(to, from, bytes);
  mark_written(to, bytes);
}

}  // namespace tw::sim::memory
