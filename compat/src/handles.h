// What the interface's context, stream and buffer are.
#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "status.h"
#include "tensorcore/checkpoint.h"
#include "tilewright/tiers.h"

namespace tc {

constexpr tw_device cpu = {TW_CPU, 0};

inline bool is_same(tw_device a, tw_device b) {
  return a.kind == b.kind && a.index == b.index;
}

struct FreeBlock {
  tw_device device;
  size_t bytes;
  void operator()(void* block) const { tw_buffer_free(device, block); }
};
using Block = std::unique_ptr<void, FreeBlock>;

// A device, and the memory that the adapter holds on it.
class Place {
 public:
  explicit Place(tw_device where);

  // Scratch memory. Small blocks are kept for reuse, as a GPU's driver is slow to give them.
  Block lend(size_t bytes);
  void take_back(Block block);

  const tw_device device;
  const std::shared_ptr<tw_tiers> tiers;

 private:
  std::mutex mutex_;
  std::vector<Block> spare_;
};

// Where the context's calls run now. Fails unless it is initialised.
std::shared_ptr<Place> place_of(tc_context* context);
void select_device(tc_context* context, tw_device device);

// Ends a buffer's checkpoint, if it has one.
void forget_checkpoint(const tc_buffer& buffer);

}  // namespace tc

struct tc_stream {
  std::shared_ptr<tc::Place> place;
  tw_context context;
};

// Its storage is acquired, and so stays where a mapped pointer says, unless it has been demoted.
struct tc_buffer {
  // Brings the buffer back if it was demoted. Fails if it was discarded.
  void* address() const;

  [[nodiscard]] tw_device device() const { return is_borrowed ? tc::cpu : place->device; }

  // Gives it new storage, with undefined contents.
  void allocate();
  void discard();

  // Fails unless the storage is there, and this buffer's alone.
  void require_movable() const;

  std::shared_ptr<tc::Place> place;
  size_t bytes = 0;
  bool is_borrowed = false;

  mutable std::atomic<void*> data = nullptr;  // null while it is demoted or discarded
  mutable std::mutex mutex;                   // for the rest
  std::shared_ptr<tw_tiered> storage;         // null if it is borrowed or discarded
  mutable tw_tier target = TW_TIER_DEVICE;    // where it is, or is moving to
  tw_hint hint = TW_HINT_HOT;
  std::atomic<tc_checkpoint_id> checkpoint = 0;
};
