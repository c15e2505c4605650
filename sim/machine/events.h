// Time, and the one way that a thread sleeps until something changes.
#pragma once

#include <cstdint>
#include <functional>

namespace tw::sim {

uint64_t nanoseconds();

// The GPU's constant clock, of 100 MHz.
inline uint64_t real_time_ticks() {
  return nanoseconds() / 10;
}

void announce_event();

// Waits until `is_done()`, or false after the time limit. Memory can also change unannounced, so it
// looks again every few milliseconds.
bool await(const std::function<bool()>& is_done, uint64_t most_nanoseconds = UINT64_MAX);

}  // namespace tw::sim
