// Buffers, and their moves between tiers.
#include "handles.h"
#include "tensorcore/memory_tier.h"

using namespace tc;

void* tc_buffer::address() const {
  if (void* known = data; known != nullptr) {
    return known;
  }
  const std::scoped_lock lock(mutex);
  require(storage != nullptr, "a buffer has been discarded");
  if (data == nullptr) {
    void* acquired = nullptr;
    check(tw_tiered_acquire(storage.get(), &acquired));
    target = TW_TIER_DEVICE;
    data = acquired;
  }
  return data;
}

void tc_buffer::allocate() {
  {
    const std::scoped_lock lock(mutex);
    tw_tiered* created = nullptr;
    check(tw_tiered_create(place->tiers.get(), bytes, hint, &created));
    storage = {created, tw_tiered_destroy};
  }
  address();
}

void tc_buffer::discard() {
  const std::scoped_lock lock(mutex);
  require_movable();
  data = nullptr;
  storage = nullptr;
}

void tc_buffer::require_movable() const {
  require(storage.use_count() == 1, "the buffer is borrowed, discarded or a DiLoCo parameter");
}

namespace {

std::unique_ptr<tc_buffer> new_buffer(tc_context* context, size_t bytes) {
  require(bytes > 0, "a buffer needs at least one byte");
  auto buffer = std::make_unique<tc_buffer>();
  buffer->place = place_of(&given(context));
  buffer->bytes = bytes;
  return buffer;
}

void require_known(tc_memory_tier_t tier) {
  require(static_cast<unsigned>(tier) <= TC_TIER_L4_REMOTE_NVME, "the tier is unknown");
}

bool is_remote(tc_memory_tier_t tier) {
  return tier == TC_TIER_L2_REMOTE_RAM || tier == TC_TIER_L4_REMOTE_NVME;
}

tw_tier to_library(tc_memory_tier_t tier) {
  require(!is_remote(tier), "there are no remote tiers", TC_ERR_UNSUPPORTED_FAMILY);
  return tier == TC_TIER_L3_LOCAL_NVME ? TW_TIER_DISK : static_cast<tw_tier>(tier);
}

tc_memory_tier_t from_library(int32_t tier) {
  return tier == TW_TIER_DISK ? TC_TIER_L3_LOCAL_NVME : static_cast<tc_memory_tier_t>(tier);
}

tc_status_t move_buffer(tc_buffer* handle, tc_memory_tier_t tier, tc_stream* stream, bool is_down) {
  return guard([&] {
    tc_buffer& buffer = given(handle);
    const std::scoped_lock lock(buffer.mutex);
    const tc_memory_tier_t now = from_library(buffer.target);
    require_known(tier);
    if (is_down ? tier <= now : tier >= now) {
      return;
    }
    const tw_tier target = to_library(tier);
    buffer.require_movable();
    if (buffer.data != nullptr) {
      const bool may_be_in_use = stream != nullptr && stream->place == buffer.place;
      const tw_context idle = tw_default_context(buffer.device());
      check(tw_tiered_release(may_be_in_use ? &stream->context : &idle, buffer.storage.get()));
      buffer.data = nullptr;
    }
    check(tw_tiered_move(buffer.storage.get(), target));
    buffer.target = target;
    if (stream == nullptr) {
      check(tw_tiered_wait(buffer.storage.get()));
    }
  });
}

}  // namespace

tc_status_t tc_buffer_alloc(tc_context* context, size_t bytes, tc_buffer** buffer) {
  return guard([&] {
    tc_buffer*& result = given(buffer);
    std::unique_ptr<tc_buffer> made = new_buffer(context, bytes);
    made->allocate();
    result = made.release();
  });
}

tc_status_t tc_buffer_from_ptr(tc_context* context, void* data, size_t bytes, tc_buffer** buffer) {
  return guard([&] {
    tc_buffer*& result = given(buffer);
    require(data != nullptr, "data is null");
    std::unique_ptr<tc_buffer> made = new_buffer(context, bytes);
    made->is_borrowed = true;
    made->data = data;
    made->target = is_same(made->place->device, cpu) ? TW_TIER_DEVICE : TW_TIER_HOST;
    result = made.release();
  });
}

tc_status_t tc_buffer_free(tc_context* context, tc_buffer* buffer) {
  return guard([&] {
    given(context);
    forget_checkpoint(given(buffer));
    delete buffer;
  });
}

tc_status_t tc_buffer_map(tc_buffer* buffer, void** data) {
  return guard([&] { given(data) = given(buffer).address(); });
}

size_t tc_buffer_size(const tc_buffer* buffer) {
  return buffer == nullptr ? 0 : buffer->bytes;
}

tc_status_t tc_buffer_set_tier_hint(tc_buffer* buffer, tc_tier_hint_t hint) {
  return guard([&] {
    const std::scoped_lock lock(given(buffer).mutex);
    require(static_cast<unsigned>(hint) <= TW_HINT_ICE, "the hint is unknown");
    buffer->hint = static_cast<tw_hint>(hint);
    if (buffer->storage) {
      check(tw_tiered_set_hint(buffer->storage.get(), hint));
    }
  });
}

tc_status_t tc_buffer_get_tier(const tc_buffer* buffer, tc_memory_tier_t* tier) {
  return guard([&] {
    const std::scoped_lock lock(given(buffer).mutex);
    int32_t found = buffer->target;
    if (!buffer->is_borrowed) {
      check(tw_tiered_tier(buffer->storage.get(), &found));
    }
    given(tier) = from_library(found);
  });
}

tc_status_t tc_buffer_promote_async(tc_buffer* buffer, tc_memory_tier_t tier, tc_stream* stream) {
  return move_buffer(buffer, tier, stream, false);
}

tc_status_t tc_buffer_demote_async(tc_buffer* buffer, tc_memory_tier_t tier, tc_stream* stream) {
  return move_buffer(buffer, tier, stream, true);
}

tc_status_t tc_buffer_tier_sync(tc_buffer* buffer) {
  return guard([&] {
    const std::scoped_lock lock(given(buffer).mutex);
    if (buffer->storage) {
      check(tw_tiered_wait(buffer->storage.get()));
    }
  });
}

tc_status_t tc_memory_tier_usage(tc_context* context, tc_memory_tier_t tier, uint64_t* used,
                                 uint64_t* capacity) {
  return guard([&] {
    tw_tiers_usage usage = {};
    usage.struct_size = sizeof usage;
    check(tw_tiers_describe(place_of(context)->tiers.get(), &usage));
    require_known(tier);
    if (used != nullptr) {
      *used = is_remote(tier) ? 0 : usage.bytes[to_library(tier)];
    }
    if (capacity != nullptr) {
      *capacity = is_remote(tier) ? 0 : usage.capacity[to_library(tier)];
    }
  });
}
