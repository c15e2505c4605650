#include "hsa/signal.h"

#include <algorithm>
#include <array>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "machine/events.h"
#include "machine/memory.h"

namespace tw::sim::hsa {
namespace {

struct FreeSignals {
  std::mutex mutex;
  std::vector<Signal*> signals;
};

FreeSignals& free_signals() {
  static FreeSignals& all = *new FreeSignals;
  return all;
}

// Calls handlers whose conditions hold, one at a time, on a thread of its own.
class Watcher {
 public:
  struct Watch {
    Signal* signal;
    Condition condition;
    int64_t reference;
    bool (*handler)(int64_t value, void* user);  // true: go on watching
    void* user;
  };

  Watcher() {
    std::thread([this] { serve(); }).detach();
  }

  void add(const Watch& watch) {
    {
      const std::scoped_lock lock(mutex_);
      watches_.push_back(watch);
    }
    announce_event();
  }

 private:
  [[noreturn]] void serve() {
    for (;;) {
      Watch due = {};
      int64_t value = 0;
      await([&] {
        const std::scoped_lock lock(mutex_);
        const auto found = std::ranges::find_if(watches_, [&](const Watch& watch) {
          value = watch.signal->value;
          return holds(watch.condition, value, watch.reference);
        });
        if (found == watches_.end()) {
          return false;
        }
        due = *found;
        watches_.erase(found);
        return true;
      });
      if (due.handler(value, due.user)) {
        add(due);
      }
    }
  }

  std::mutex mutex_;
  std::list<Watch> watches_;
};

bool are_done(std::span<Signal* const> signals) {
  return std::ranges::all_of(
      signals, [](const Signal* signal) { return signal == nullptr || signal->value == 0; });
}

}  // namespace

bool holds(Condition condition, int64_t value, int64_t reference) {
  const std::array outcomes = {value == reference, value != reference, value < reference,
                               value >= reference};
  return outcomes[static_cast<uint32_t>(condition) % outcomes.size()];
}

Signal* create_signal(int64_t value) {
  constexpr size_t batch = 1024;
  const std::scoped_lock lock(free_signals().mutex);
  std::vector<Signal*>& signals = free_signals().signals;
  if (signals.empty()) {
    auto* block = static_cast<Signal*>(memory::allocate({.bytes = batch * sizeof(Signal)}));
    for (size_t index = 0; index < batch; ++index) {
      signals.push_back(block + index);
    }
  }
  auto* signal = new (signals.back()) Signal{.value = value};
  signals.pop_back();
  return signal;
}

void destroy_signal(Signal* signal) {
  const std::scoped_lock lock(free_signals().mutex);
  free_signals().signals.push_back(signal);
}

void perform(std::span<Signal* const> dependencies, Signal* completion,
             const std::function<void()>& work) {
  await([&] { return are_done(dependencies); });
  const uint64_t start = nanoseconds();
  work();
  if (completion != nullptr) {
    completion->start_time = start;
    completion->end_time = nanoseconds();
    --completion->value;
    announce_event();
  }
}

void perform_later(std::span<Signal* const> dependencies, Signal* completion,
                   std::function<void()> work) {
  if (are_done(dependencies)) {
    perform({}, completion, work);
    return;
  }
  std::thread([=, signals = std::vector(dependencies.begin(), dependencies.end()),
               job = std::move(work)] {
    perform(signals, completion, job);
  }).detach();
}

TW_HSA Status hsa_signal_create(int64_t value, uint32_t /*count*/, const Agent* /*consumers*/,
                                Signal** signal) {
  *signal = create_signal(value);
  return Status::success;
}

TW_HSA Status hsa_amd_signal_create(int64_t value, uint32_t count, const Agent* consumers,
                                    uint64_t /*attributes*/, Signal** signal) {
  return hsa_signal_create(value, count, consumers, signal);
}

TW_HSA Status hsa_signal_destroy(Signal* signal) {
  if (signal != nullptr) {
    destroy_signal(signal);
  }
  return Status::success;
}

TW_HSA int64_t hsa_signal_load_relaxed(Signal* signal) {
  return signal->value;
}

TW_HSA void hsa_signal_silent_store_relaxed(Signal* signal, int64_t value) {
  signal->value = value;
}

TW_HSA void hsa_signal_store_relaxed(Signal* signal, int64_t value) {
  signal->value = value;
  announce_event();
}

TW_HSA void hsa_signal_add_relaxed(Signal* signal, int64_t value) {
  signal->value += value;
  announce_event();
}

TW_HSA void hsa_signal_subtract_relaxed(Signal* signal, int64_t value) {
  hsa_signal_add_relaxed(signal, -value);
}

TW_HSA int64_t hsa_signal_wait_scacquire(Signal* signal, Condition condition, int64_t reference,
                                         uint64_t most_nanoseconds, uint32_t /*how*/) {
  int64_t value = 0;
  await([&] { return holds(condition, value = signal->value, reference); }, most_nanoseconds);
  return value;
}

// Every access is sequentially consistent, so the other orderings are the same functions.
TW_HSA int64_t hsa_signal_load_scacquire(Signal* signal) {
  return hsa_signal_load_relaxed(signal);
}

TW_HSA void hsa_signal_store_screlease(Signal* signal, int64_t value) {
  hsa_signal_store_relaxed(signal, value);
}

TW_HSA Status hsa_amd_signal_value_pointer(Signal* signal, void** pointer) {
  *pointer = &signal->value;
  return Status::success;
}

TW_HSA Status hsa_amd_signal_async_handler(Signal* signal, Condition condition, int64_t reference,
                                           bool (*handler)(int64_t, void*), void* user) {
  static Watcher& watcher = *new Watcher;
  watcher.add({signal, condition, reference, handler, user});
  return Status::success;
}

TW_HSA Status hsa_amd_profiling_get_async_copy_time(Signal* signal, void* times) {
  return answer<std::array<uint64_t, 2>>(times, {signal->start_time, signal->end_time});
}

TW_HSA Status hsa_amd_profiling_get_dispatch_time(Agent /*agent*/, Signal* signal, void* times) {
  return hsa_amd_profiling_get_async_copy_time(signal, times);
}

}  // namespace tw::sim::hsa
