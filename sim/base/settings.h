// What `tilewright sim` was asked for. It reaches every process through the environment.
#pragma once

#include <string>

#include "base/target.h"

namespace tw::sim {

namespace variable {
constexpr const char* target = "TILEWRIGHT_SIM_TARGET";
constexpr const char* known_as = "TILEWRIGHT_SIM_KNOWN_AS";
constexpr const char* count = "TILEWRIGHT_SIM_COUNT";
constexpr const char* compute_units = "TILEWRIGHT_SIM_COMPUTE_UNITS";
constexpr const char* memory_bytes = "TILEWRIGHT_SIM_MEMORY_BYTES";
constexpr const char* patience = "TILEWRIGHT_SIM_PATIENCE";
constexpr const char* check = "TILEWRIGHT_SIM_CHECK";
constexpr const char* stats = "TILEWRIGHT_SIM_STATS";
constexpr const char* trace = "TILEWRIGHT_SIM_TRACE";
constexpr const char* trace_group = "TILEWRIGHT_SIM_TRACE_GROUP";
constexpr const char* trace_wave = "TILEWRIGHT_SIM_TRACE_WAVE";
constexpr const char* failures = "TILEWRIGHT_SIM_FAILURES";
}  // namespace variable

// The exit code after a report or a stop.
constexpr int exit_kernel_bug = 86;

struct Settings {
  const Target& target;
  const Target& known_as;  // to HIP, which may be older than the target
  int count;
  int compute_units;
  uint64_t memory_bytes;
  double patience;  // the seconds that kernels may only wait, before that counts as a deadlock
  bool check;
  bool stats;
  std::string trace;  // part of the name of the kernel to trace, or empty
  uint64_t trace_group;
  int trace_wave;
  std::string failures;  // a file that gets a copy of each report
};

const Settings& settings();

}  // namespace tw::sim
