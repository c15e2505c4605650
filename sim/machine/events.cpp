#include "machine/events.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>

namespace tw::sim {
namespace {

struct Events {
  std::mutex mutex;
  std::condition_variable changed;
};

Events& events() {
  static Events& all = *new Events;
  return all;
}

}  // namespace

uint64_t nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void announce_event() {
  // A waiter that has just looked still holds the mutex; let it get to sleep.
  { const std::scoped_lock lock(events().mutex); }
  events().changed.notify_all();
}

bool await(const std::function<bool()>& is_done, uint64_t most_nanoseconds) {
  constexpr uint64_t longest_sleep = 5'000'000;
  const uint64_t start = nanoseconds();
  std::unique_lock lock(events().mutex);
  while (!is_done()) {
    const uint64_t waited = nanoseconds() - start;
    if (waited >= most_nanoseconds) {
      return false;
    }
    events().changed.wait_for(
        lock, std::chrono::nanoseconds(std::min(most_nanoseconds - waited, longest_sleep)));
  }
  return true;
}

}  // namespace tw::sim
