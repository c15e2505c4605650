// Checkpoints: ids for buffers that can be discarded and computed again.
#include "handles.h"

using namespace tc;

namespace {

struct Checkpoint {
  tc_buffer* buffer = nullptr;  // null once it is unregistered
  tc_checkpoint_recompute_fn recompute = nullptr;
  void* user = nullptr;
  size_t bytes = 0;
  std::atomic<bool> is_resident = true;
  std::mutex mutex;  // held while it is recomputed
};

// Its lock is never held while a checkpoint's is waited for, so a callback can use other ids.
struct Registry {
  std::mutex mutex;
  std::map<tc_checkpoint_id, std::shared_ptr<Checkpoint>> checkpoints;
  tc_checkpoint_id last_id = 0;
};

Registry& registry() {
  static auto& only = *new Registry;
  return only;
}

std::shared_ptr<Checkpoint> find(tc_checkpoint_id id) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().checkpoints.find(id);
  require(found != registry().checkpoints.end(), "there is no such checkpoint");
  return found->second;
}

template <class Use>
tc_status_t with_checkpoint(tc_checkpoint_id id, const Use& use) {
  return guard([&] {
    const std::shared_ptr<Checkpoint> checkpoint = find(id);
    const std::scoped_lock lock(checkpoint->mutex);
    require(checkpoint->buffer != nullptr, "there is no such checkpoint");
    use(*checkpoint);
  });
}

struct Totals {
  uint64_t resident = 0;
  uint64_t discarded = 0;
  uint64_t discarded_bytes = 0;
};

Totals add_up() {
  const std::scoped_lock lock(registry().mutex);
  Totals totals;
  for (const auto& [id, checkpoint] : registry().checkpoints) {
    if (checkpoint->is_resident) {
      ++totals.resident;
    } else {
      ++totals.discarded;
      totals.discarded_bytes += checkpoint->bytes;
    }
  }
  return totals;
}

}  // namespace

void tc::forget_checkpoint(const tc_buffer& buffer) {
  if (buffer.checkpoint != 0) {
    tc_checkpoint_unregister(buffer.checkpoint);
  }
}

tc_status_t tc_checkpoint_register(tc_buffer* buffer, tc_checkpoint_recompute_fn recompute,
                                   void* user, tc_checkpoint_id* id) {
  return guard([&] {
    tc_checkpoint_id& result = given(id);
    const std::scoped_lock lock(registry().mutex);
    require(recompute != nullptr, "recompute is null");
    require(given(buffer).checkpoint == 0, "the buffer is a checkpoint already");
    const auto checkpoint = std::make_shared<Checkpoint>();
    checkpoint->buffer = buffer;
    checkpoint->recompute = recompute;
    checkpoint->user = user;
    checkpoint->bytes = buffer->bytes;
    checkpoint->is_resident = buffer->is_borrowed || buffer->storage != nullptr;
    result = ++registry().last_id;
    registry().checkpoints.emplace(result, checkpoint);
    buffer->checkpoint = result;
  });
}

tc_status_t tc_checkpoint_unregister(tc_checkpoint_id id) {
  return with_checkpoint(id, [&](Checkpoint& checkpoint) {
    const std::scoped_lock lock(registry().mutex);
    registry().checkpoints.erase(id);
    checkpoint.buffer->checkpoint = 0;
    checkpoint.buffer = nullptr;
  });
}

tc_status_t tc_checkpoint_discard(tc_checkpoint_id id) {
  return with_checkpoint(id, [](Checkpoint& checkpoint) {
    if (checkpoint.is_resident) {
      checkpoint.buffer->discard();
      checkpoint.is_resident = false;
    }
  });
}

tc_status_t tc_checkpoint_realize(tc_checkpoint_id id) {
  return with_checkpoint(id, [](Checkpoint& checkpoint) {
    if (checkpoint.is_resident) {
      return;
    }
    checkpoint.buffer->allocate();
    if (const tc_status_t status = checkpoint.recompute(checkpoint.user); status != TC_OK) {
      checkpoint.buffer->discard();
      throw Failure{status, "the checkpoint's callback failed"};
    }
    checkpoint.is_resident = true;
  });
}

// Takes no lock of the checkpoint's, so that its own callback may ask.
int tc_checkpoint_is_resident(tc_checkpoint_id id) {
  bool is_resident = false;
  guard([&] { is_resident = find(id)->is_resident; });
  return is_resident ? 1 : 0;
}

uint64_t tc_checkpoint_total_bytes_discarded() {
  return add_up().discarded_bytes;
}

uint64_t tc_checkpoint_count_resident() {
  return add_up().resident;
}

uint64_t tc_checkpoint_count_discarded() {
  return add_up().discarded;
}
