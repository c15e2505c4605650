// Signals. Kernels update them too, so their layout is AMD's, and their memory is allocated.
#pragma once

#include <atomic>
#include <functional>
#include <span>

#include "hsa/hsa.h"

namespace tw::sim::hsa {

enum class Condition : uint32_t { equal, not_equal, less, not_less };

bool holds(Condition condition, int64_t value, int64_t reference);

struct alignas(64) Signal {
  int64_t kind = 1;
  std::atomic<int64_t> value = 0;
  uint32_t* mailbox = &spare;  // a kernel raises an interrupt only if there is one
  uint32_t event = 1;
  uint32_t spare = 0;
  uint64_t start_time = 0;
  uint64_t end_time = 0;
};

Signal* create_signal(int64_t value);
void destroy_signal(Signal* signal);

// Waits for the dependencies to be 0, does the work, and counts `completion` down. Any may be null.
void perform(std::span<Signal* const> dependencies, Signal* completion,
             const std::function<void()>& work);

// The same on a thread of its own.
void perform_later(std::span<Signal* const> dependencies, Signal* completion,
                   std::function<void()> work);

}  // namespace tw::sim::hsa
