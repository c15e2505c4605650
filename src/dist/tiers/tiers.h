// Buffers in tiers of limited size.
//
// One thread makes all moves, in the order in which they were asked for. So a move never waits for
// another, and finds the room that those before it have made.
#pragma once

#include <array>
#include <condition_variable>
#include <deque>
#include <future>
#include <map>
#include <set>
#include <thread>
#include <vector>

#include "dist/tiers/storage.h"

namespace tw::dist {

// Its fields are its tiers' to read and write.
struct TieredBuffer {
  size_t bytes = 0;
  int32_t hint = TW_HINT_WARM;
  uint64_t last_use = 0;

  Storage storage;
  int holders = 0;
  int moves = 0;                    // queued or under way
  std::map<tw_stream, Wait> users;  // the work that may still touch its device memory
  std::exception_ptr failure;       // of a move that nobody has waited for

  std::recursive_mutex recomputing;  // guards the two below, and is held while it is refilled
  tw_recompute recompute = nullptr;
  void* user = nullptr;
};

class Tiers {
 public:
  explicit Tiers(const tw_tiers_args& args);
  Tiers(const Tiers&) = delete;
  Tiers& operator=(const Tiers&) = delete;
  ~Tiers();

  [[nodiscard]] tw_device device() const { return device_; }
  tw_tiers_usage usage();

  void add(TieredBuffer& buffer);
  void remove(TieredBuffer& buffer);

  void set_hint(TieredBuffer& buffer, int32_t hint);
  tw_tier tier_of(const TieredBuffer& buffer);

  void* acquire(TieredBuffer& buffer);
  void release(TieredBuffer& buffer, tw_stream stream);
  void move(TieredBuffer& buffer, tw_tier tier);
  void wait(TieredBuffer& buffer);
  void discard(TieredBuffer& buffer);

 private:
  using Lock = std::unique_lock<std::mutex>;

  // The first to be evicted from a tier comes first.
  struct Colder {
    bool operator()(const TieredBuffer* a, const TieredBuffer* b) const {
      return a->hint != b->hint ? a->hint > b->hint : a->last_use < b->last_use;
    }
  };

  // Queues `job`, which runs with the lock held, but for when it gives it up to copy.
  std::future<void> queue(TieredBuffer& buffer, std::function<void(Lock&)> job);
  void run_now(Lock& lock, TieredBuffer& buffer, std::function<void(Lock&)> job);
  void serve();

  void place(Lock& lock, TieredBuffer& buffer, tw_tier tier);
  Storage copy(Lock& lock, TieredBuffer& buffer, tw_tier tier);
  bool evict_from(Lock& lock, tw_tier tier);

  // Whatever orders or counts a buffer changes only between these two.
  void unlist(TieredBuffer& buffer);
  void list(TieredBuffer& buffer);

  tw_device device_;
  Mover mover_;
  std::array<uint64_t, 3> limits_;

  std::mutex mutex_;
  std::array<std::set<TieredBuffer*, Colder>, 4> buffers_;  // by tier
  std::array<uint64_t, 4> bytes_ = {};
  uint64_t uses_ = 0;
  std::deque<std::packaged_task<void(Lock&)>> jobs_;
  std::vector<TieredBuffer*> moving_;  // a buffer, then those that are making room for it
  bool is_closing_ = false;
  std::condition_variable changed_;
  std::thread thread_;
};

}  // namespace tw::dist
