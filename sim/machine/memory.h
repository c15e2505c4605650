// The memory that kernels may touch. Device addresses are host addresses, so this only keeps track.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace tw::sim {

class CodeObject;

constexpr uint64_t page_bytes = 4096;
constexpr int no_gpu = -1;

enum PoolFlags : uint8_t { for_arguments = 1, fine_grained = 2, coarse_grained = 4 };

struct Region {
  uint64_t begin = 0;
  uint64_t bytes = 0;
  uint64_t margin = 0;     // mapped on both sides, as on a GPU, where small overruns do not fault
  int gpu = no_gpu;        // whose memory it is
  uint32_t flags = 0;      // of its pool
  bool is_locked = false;  // the program's own memory
  bool is_freed = false;   // kept under --check, so that its address is not used again soon
  uint8_t* written = nullptr;  // under --check, if only GPUs write here: 1 for each byte written
  CodeObject* code = nullptr;

  [[nodiscard]] bool is_near(uint64_t address) const {
    return address - (begin - margin) < bytes + 2 * margin;
  }
};

namespace memory {

// Takes `bytes`, `gpu`, `flags` and `code` from the request. Null if there is no room.
void* allocate(Region request);

// False if there is no such block.
bool release(void* block);

void lock(void* block, size_t bytes);
void unlock(void* block);

// The region that holds the address, or whose margin does.
std::optional<Region> find(uint64_t address);

uint64_t bytes_in_use(int gpu);

// As memmove, and the bytes then count as written.
void copy(void* to, const void* from, size_t bytes);
void mark_written(void* block, size_t bytes);

}  // namespace memory
}  // namespace tw::sim
