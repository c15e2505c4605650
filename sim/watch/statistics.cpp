#include "watch/statistics.h"

#include <unistd.h>

#include <cstdlib>
#include <map>
#include <mutex>

#include "base/failure.h"
#include "watch/report.h"

namespace tw::sim {
namespace {

struct Totals {
  std::mutex mutex;
  std::map<std::string, Statistics> kernels;
  pid_t process = getpid();
};

Totals& totals();

std::string describe(const std::string& kernel, const Statistics& counts) {
  constexpr std::array<const char*, unit_count> units = {
      "scalar", "control", "vector", "matrix", "scalar memory", "memory", "LDS"};
  std::string mix;
  for (int unit = 0; unit < unit_count; ++unit) {
    mix += formatted("{}{} {}", unit == 0 ? "" : ", ", counts.instructions[unit], units[unit]);
  }
  return formatted(
      "tilewright sim: statistics of {}\n"
      "  launches        {}, with {} waves in all\n"
      "  instructions    {}\n"
      "  memory bytes    {} read, {} written\n"
      "  LDS bytes       {} read, {} written\n"
      "  bank conflicts  {}\n",
      demangled(kernel), counts.launches, counts.waves, mix, counts.global.read,
      counts.global.written, counts.shared.read, counts.shared.written, counts.bank_conflicts);
}

void print_totals() {
  // A forked child has a copy of its parent's counts.
  if (totals().process != getpid()) {
    return;
  }
  const std::scoped_lock lock(totals().mutex);
  for (const auto& [kernel, counts] : totals().kernels) {
    print_error(describe(kernel, counts));
  }
}

Totals& totals() {
  static Totals& all = *[] {
    std::atexit(print_totals);
    return new Totals;
  }();
  return all;
}

}  // namespace

void add_statistics(const std::string& kernel, const Statistics& more) {
  const std::scoped_lock lock(totals().mutex);
  Statistics& sum = totals().kernels[kernel];
  sum.launches += more.launches;
  sum.waves += more.waves;
  for (int unit = 0; unit < unit_count; ++unit) {
    sum.instructions[unit] += more.instructions[unit];
  }
  sum.global = {sum.global.read + more.global.read, sum.global.written + more.global.written};
  sum.shared = {sum.shared.read + more.shared.read, sum.shared.written + more.shared.written};
  sum.bank_conflicts += more.bank_conflicts;
}

}  // namespace tw::sim
