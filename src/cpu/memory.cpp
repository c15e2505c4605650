#include "cpu/memory.h"

#include <algorithm>
#include <bit>

#include "common/arithmetic.h"
#include "core/error.h"
#include "os/per_thread.h"

namespace tw::cpu {
namespace {

constexpr size_t huge_page = size_t{2} << 20;

struct Scratch {
  Memory memory;
  size_t bytes = 0;

  // Leaves the object usable, for an op in a destructor that runs later still.
  ~Scratch() {
    memory.reset();
    bytes = 0;
  }
};

}  // namespace

Memory allocate_memory(size_t bytes) {
  const bool is_huge = bytes >= huge_page;
  void* block = os::allocate_aligned(is_huge ? huge_page : 256, std::max<size_t>(bytes, 1));
  if (block == nullptr) {
    fail(TW_ERROR_MEMORY, "out of host memory: {} bytes were asked for", bytes);
  }
  // Besides sparing the TLB, huge pages spread a block evenly over the sets of the L2 cache.
  if (is_huge) {
    os::advise(block, bytes, os::Advice::huge_pages);
  }
  return Memory(static_cast<std::byte*>(block));
}

std::byte* scratch_memory(size_t bytes) {
  auto& scratch = os::per_thread<Scratch>();
  if (bytes > scratch.bytes) {
    const size_t rounded =
        bytes > huge_page / 8 ? round_up(bytes, huge_page) : std::bit_ceil(bytes);
    scratch.memory = allocate_memory(rounded);
    scratch.bytes = rounded;
  }
  return scratch.memory.get();
}

}  // namespace tw::cpu
