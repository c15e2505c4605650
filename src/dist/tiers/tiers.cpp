#include "dist/tiers/tiers.h"

#include <algorithm>
#include <utility>

namespace tw::dist {
namespace {

constexpr std::array tier_names = {"device", "host", "disk"};

void require_released(const TieredBuffer& buffer) {
  if (buffer.holders > 0) {
    fail(TW_ERROR_ARGUMENT, "the buffer is acquired; expected it to be released first");
  }
}

template <class Action>
struct AtExit {
  Action action;

  ~AtExit() { action(); }
};
template <class Action>
AtExit(Action) -> AtExit<Action>;

// Lets other threads in while it lives.
auto give_up(std::unique_lock<std::mutex>& lock) {
  lock.unlock();
  return AtExit{[&lock] { lock.lock(); }};
}

}  // namespace

Tiers::Tiers(const tw_tiers_args& args)
    : device_(args.device),
      mover_(args),
      limits_(std::to_array(args.capacity)),
      thread_([this] { serve(); }) {}

Tiers::~Tiers() {
  {
    const Lock lock(mutex_);
    is_closing_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

tw_tiers_usage Tiers::usage() {
  tw_tiers_usage usage = {};
  usage.struct_size = sizeof(usage);
  for (const tw_tier tier : {TW_TIER_DEVICE, TW_TIER_HOST, TW_TIER_DISK}) {
    usage.capacity[tier] = limits_[tier] == 0 ? mover_.size_of(tier) : limits_[tier];
  }
  const Lock lock(mutex_);
  std::ranges::copy(bytes_, usage.bytes);
  std::ranges::transform(buffers_, usage.buffers, [](const auto& all) { return all.size(); });
  return usage;
}

void Tiers::add(TieredBuffer& buffer) {
  Lock lock(mutex_);
  buffer.last_use = ++uses_;
  list(buffer);
  try {
    run_now(lock, buffer, [&](Lock& held) { place(held, buffer, TW_TIER_DEVICE); });
  } catch (...) {
    unlist(buffer);
    throw;
  }
}

void Tiers::remove(TieredBuffer& buffer) {
  Lock lock(mutex_);
  changed_.wait(lock, [&] { return buffer.moves == 0; });
  unlist(buffer);
}

void Tiers::set_hint(TieredBuffer& buffer, int32_t hint) {
  const Lock lock(mutex_);
  unlist(buffer);
  buffer.hint = hint;
  list(buffer);
}

tw_tier Tiers::tier_of(const TieredBuffer& buffer) {
  const Lock lock(mutex_);
  return buffer.storage.tier;
}

void* Tiers::acquire(TieredBuffer& buffer) {
  const std::lock_guard alone(buffer.recomputing);
  Lock lock(mutex_);
  const bool was_discarded = buffer.storage.tier == TW_TIER_DISCARDED;
  if (buffer.storage.tier == TW_TIER_DEVICE && buffer.moves == 0) {
    ++buffer.holders;
  } else {
    run_now(lock, buffer, [&](Lock& held) {
      place(held, buffer, TW_TIER_DEVICE);
      ++buffer.holders;
    });
  }
  unlist(buffer);
  buffer.last_use = ++uses_;
  list(buffer);
  void* data = buffer.storage.memory.get();
  const auto users = std::exchange(buffer.users, {});
  lock.unlock();

  // The next holder may work on another stream.
  for (const auto& entry : users) {
    entry.second();
  }
  if (was_discarded) {
    if (const int32_t result = buffer.recompute(buffer.user, data, buffer.bytes); result != 0) {
      lock.lock();
      buffer.holders = 0;
      run_now(lock, buffer, [&](Lock& held) { place(held, buffer, TW_TIER_DISCARDED); });
      fail(TW_ERROR_STOPPED, "the callback that recomputes the buffer returned {}", result);
    }
  }
  return data;
}

void Tiers::release(TieredBuffer& buffer, tw_stream stream) {
  Wait work = mover_.backend().mark(stream);
  const Lock lock(mutex_);
  if (buffer.holders == 0) {
    fail(TW_ERROR_ARGUMENT, "the buffer is not acquired");
  }
  buffer.users[stream] = std::move(work);
  --buffer.holders;
}

void Tiers::move(TieredBuffer& buffer, tw_tier tier) {
  const Lock lock(mutex_);
  if (tier != TW_TIER_DEVICE) {
    require_released(buffer);
  }
  queue(buffer, [this, &buffer, tier](Lock& held) {
    try {
      if (buffer.storage.tier != TW_TIER_DISCARDED) {
        place(held, buffer, tier);
      }
    } catch (...) {
      buffer.failure = std::current_exception();
    }
  });
}

void Tiers::wait(TieredBuffer& buffer) {
  Lock lock(mutex_);
  changed_.wait(lock, [&] { return buffer.moves == 0; });
  if (buffer.failure) {
    std::rethrow_exception(std::exchange(buffer.failure, nullptr));
  }
}

void Tiers::discard(TieredBuffer& buffer) {
  const std::lock_guard alone(buffer.recomputing);
  if (buffer.recompute == nullptr) {
    fail(TW_ERROR_ARGUMENT, "the buffer has no way to be recomputed, so it is not discarded");
  }
  Lock lock(mutex_);
  run_now(lock, buffer, [&](Lock& held) { place(held, buffer, TW_TIER_DISCARDED); });
}

std::future<void> Tiers::queue(TieredBuffer& buffer, std::function<void(Lock&)> job) {
  jobs_.emplace_back([&buffer, job = std::move(job)](Lock& lock) {
    --buffer.moves;
    job(lock);
  });
  ++buffer.moves;
  changed_.notify_all();
  return jobs_.back().get_future();
}

void Tiers::run_now(Lock& lock, TieredBuffer& buffer, std::function<void(Lock&)> job) {
  std::future<void> done = queue(buffer, std::move(job));
  lock.unlock();
  done.wait();
  lock.lock();
  done.get();
}

void Tiers::serve() {
  Lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [&] { return is_closing_ || !jobs_.empty(); });
    if (jobs_.empty()) {
      return;
    }
    auto job = std::move(jobs_.front());
    jobs_.pop_front();
    job(lock);
    changed_.notify_all();
  }
}

void Tiers::place(Lock& lock, TieredBuffer& buffer, tw_tier tier) {
  if (buffer.storage.tier == tier) {
    return;
  }
  require_released(buffer);
  ++buffer.moves;
  moving_.push_back(&buffer);
  const AtExit arrival{[&] {
    moving_.pop_back();
    --buffer.moves;
  }};
  const uint64_t limit = tier == TW_TIER_DISCARDED ? 0 : limits_[tier];
  while (limit != 0 && (buffer.bytes > limit || bytes_[tier] > limit - buffer.bytes)) {
    if (buffer.bytes > limit || !evict_from(lock, tier)) {
      fail(tier == TW_TIER_DISK ? TW_ERROR_FILE : TW_ERROR_MEMORY,
           "the {} tier has no room for {} bytes: {} of its {} are in use", tier_names.at(tier),
           buffer.bytes, bytes_[tier], limit);
    }
  }
  Storage storage = copy(lock, buffer, tier);
  unlist(buffer);
  std::swap(buffer.storage, storage);
  list(buffer);
  const auto unlocked = give_up(lock);
  storage = {};
}

Storage Tiers::copy(Lock& lock, TieredBuffer& buffer, tw_tier tier) {
  for (;;) {
    try {
      const auto unlocked = give_up(lock);
      for (const auto& entry : std::exchange(buffer.users, {})) {
        entry.second();
      }
      return mover_.copy(buffer.storage, buffer.bytes, tier);
    } catch (const Error& error) {
      // A GPU may be full before its limit.
      if (error.status() != TW_ERROR_MEMORY || !evict_from(lock, tier)) {
        throw;
      }
    }
  }
}

bool Tiers::evict_from(Lock& lock, tw_tier tier) {
  const auto victim = std::ranges::find_if(buffers_[tier], [&](const TieredBuffer* buffer) {
    return buffer->holders == 0 && std::ranges::count(moving_, buffer) == 0;
  });
  if (tier == TW_TIER_DISK || victim == buffers_[tier].end()) {
    return false;
  }
  // A buffer on its way up from the host still takes its room there.
  uint64_t host_room = limits_[TW_TIER_HOST];
  for (const TieredBuffer* buffer : moving_) {
    host_room -= buffer->storage.tier == TW_TIER_HOST ? buffer->bytes : 0;
  }
  const bool fits_host = limits_[TW_TIER_HOST] == 0 || (*victim)->bytes <= host_room;
  place(lock, **victim, tier == TW_TIER_DEVICE && fits_host ? TW_TIER_HOST : TW_TIER_DISK);
  return true;
}

void Tiers::unlist(TieredBuffer& buffer) {
  buffers_[buffer.storage.tier].erase(&buffer);
  bytes_[buffer.storage.tier] -= buffer.bytes;
}

void Tiers::list(TieredBuffer& buffer) {
  buffers_[buffer.storage.tier].insert(&buffer);
  bytes_[buffer.storage.tier] += buffer.bytes;
}

}  // namespace tw::dist
