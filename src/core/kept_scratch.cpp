#include "core/kept_scratch.h"

#include <algorithm>
#include <bit>

namespace tw {

KeptScratch::KeptScratch(Backend& backend)
    : backend_(backend),
      allocator_{[](void* self, size_t bytes, tw_stream /*stream*/) {
                   return static_cast<KeptScratch*>(self)->take(bytes);
                 },
                 [](void* self, void* block, tw_stream /*stream*/) {
                   static_cast<KeptScratch*>(self)->return_block(block);
                 },
                 this} {}

KeptScratch::~KeptScratch() {
  for (const Block& block : blocks_) {
    try {
      backend_.release(block.start);
    } catch (const Error&) {
      // A GPU that has faulted refuses every call.
    }
  }
}

// A graph goes on using its blocks, so none is freed early. Their sizes are powers of two, so that
// calls of ever new sizes add few.
void* KeptScratch::take(size_t bytes) noexcept {
  const size_t size = std::bit_ceil(bytes);
  auto found = std::ranges::find_if(
      blocks_, [&](const Block& block) { return !block.is_taken && block.bytes >= size; });
  if (found == blocks_.end()) {
    try {
      found = blocks_.insert(found, {backend_.allocate(size), size, false});
    } catch (const std::exception&) {
      return nullptr;
    }
  }
  found->is_taken = true;
  return found->start;
}

void KeptScratch::return_block(const void* start) noexcept {
  for (Block& block : blocks_) {
    block.is_taken = block.is_taken && block.start != start;
  }
}

}  // namespace tw
