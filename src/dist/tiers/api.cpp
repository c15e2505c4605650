// The C functions of memory tiers.
#include "api/boundary.h"
#include "core/device.h"
#include "dist/tiers/tiers.h"

struct tw_tiers {
  std::shared_ptr<tw::dist::Tiers> tiers;
};

struct tw_tiered {
  std::shared_ptr<tw::dist::Tiers> tiers;
  tw::dist::TieredBuffer buffer;
};

using tw::fail;
using tw::api::guard;
using tw::api::require_pointer;
using tw::dist::TieredBuffer;
using tw::dist::Tiers;

namespace {

int32_t checked_hint(int32_t hint) {
  if (hint < TW_HINT_HOT || hint > TW_HINT_ICE) {
    fail(TW_ERROR_ARGUMENT, "hint is {}; expected a tw_hint", hint);
  }
  return hint;
}

template <class Body>
tw_status with_buffer(tw_tiered* handle, const Body& body) {
  return guard([&] {
    tw_tiered& tiered = require_pointer(handle, "buffer");
    body(*tiered.tiers, tiered.buffer);
  });
}

}  // namespace

tw_status tw_tiers_create(const tw_tiers_args* args, tw_tiers** tiers) {
  return guard([&] {
    require_pointer(tiers, "tiers");
    *tiers = new tw_tiers{std::make_shared<Tiers>(tw::api::require_struct(args, "args"))};
  });
}

void tw_tiers_destroy(tw_tiers* tiers) {
  delete tiers;
}

tw_status tw_tiers_describe(tw_tiers* tiers, tw_tiers_usage* usage) {
  return guard([&] {
    tw::api::require_struct(usage, "usage") = require_pointer(tiers, "tiers").tiers->usage();
  });
}

tw_status tw_tiered_create(tw_tiers* tiers, size_t bytes, int32_t hint, tw_tiered** buffer) {
  return guard([&] {
    require_pointer(buffer, "buffer");
    auto tiered = std::make_unique<tw_tiered>();
    tiered->tiers = require_pointer(tiers, "tiers").tiers;
    tiered->buffer.bytes = bytes;
    tiered->buffer.hint = checked_hint(hint);
    tiered->tiers->add(tiered->buffer);
    *buffer = tiered.release();
  });
}

void tw_tiered_destroy(tw_tiered* buffer) {
  if (buffer != nullptr) {
    buffer->tiers->remove(buffer->buffer);
  }
  delete buffer;
}

tw_status tw_tiered_set_hint(tw_tiered* buffer, int32_t hint) {
  return with_buffer(
      buffer, [&](Tiers& tiers, TieredBuffer& one) { tiers.set_hint(one, checked_hint(hint)); });
}

tw_status tw_tiered_tier(tw_tiered* buffer, int32_t* tier) {
  return with_buffer(buffer, [&](Tiers& tiers, TieredBuffer& one) {
    require_pointer(tier, "tier") = tiers.tier_of(one);
  });
}

tw_status tw_tiered_acquire(tw_tiered* buffer, void** data) {
  return with_buffer(buffer, [&](Tiers& tiers, TieredBuffer& one) {
    require_pointer(data, "data");
    *data = tiers.acquire(one);
  });
}

tw_status tw_tiered_release(const tw_context* context, tw_tiered* buffer) {
  return with_buffer(buffer, [&](Tiers& tiers, TieredBuffer& one) {
    const tw::api::Call call = tw::api::read_context(context, tiers.device());
    if (call.device != tiers.device()) {
      fail(TW_ERROR_ARGUMENT, "the context is on {}; expected the buffer's {}",
           tw::device_name(call.device), tw::device_name(tiers.device()));
    }
    tiers.release(one, call.context.stream);
  });
}

tw_status tw_tiered_move(tw_tiered* buffer, int32_t tier) {
  return with_buffer(buffer, [&](Tiers& tiers, TieredBuffer& one) {
    if (tier < TW_TIER_DEVICE || tier > TW_TIER_DISK) {
      fail(TW_ERROR_ARGUMENT, "tier is {}; expected the device, the host or the disk", tier);
    }
    tiers.move(one, static_cast<tw_tier>(tier));
  });
}

tw_status tw_tiered_wait(tw_tiered* buffer) {
  return with_buffer(buffer, [](Tiers& tiers, TieredBuffer& one) { tiers.wait(one); });
}

tw_status tw_tiered_set_recompute(tw_tiered* buffer, tw_recompute recompute, void* user) {
  return with_buffer(buffer, [&](Tiers& tiers, TieredBuffer& one) {
    const std::lock_guard alone(one.recomputing);
    if (recompute == nullptr && tiers.tier_of(one) == TW_TIER_DISCARDED) {
      fail(TW_ERROR_ARGUMENT, "the buffer is discarded, so it needs a way to be recomputed");
    }
    one.recompute = recompute;
    one.user = user;
  });
}

tw_status tw_tiered_discard(tw_tiered* buffer) {
  return with_buffer(buffer, [](Tiers& tiers, TieredBuffer& one) { tiers.discard(one); });
}
