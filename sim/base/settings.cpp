#include "base/settings.h"

#include <cstdlib>

namespace tw::sim {
namespace {

std::string text(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

template <class T>
T number(const char* name, T otherwise) {
  const std::string value = text(name);
  return value.empty() ? otherwise : static_cast<T>(std::strtod(value.c_str(), nullptr));
}

const Target& named_target(const char* name, std::string_view otherwise) {
  const Target* target = find_target(text(name));
  return *(target == nullptr ? find_target(otherwise) : target);
}

Settings read_settings() {
  const Target& target = named_target(variable::target, "gfx942");
  return {.target = target,
          .known_as = named_target(variable::known_as, target.name),
          .count = number(variable::count, 1),
          .compute_units = number(variable::compute_units, target.compute_units),
          .memory_bytes =
              number(variable::memory_bytes, static_cast<uint64_t>(target.memory_gib) << 30),
          .patience = number(variable::patience, 30.0),
          .check = number(variable::check, false),
          .stats = number(variable::stats, false),
          .trace = text(variable::trace),
          .trace_group = number(variable::trace_group, uint64_t{0}),
          .trace_wave = number(variable::trace_wave, 0),
          .failures = text(variable::failures)};
}

}  // namespace

// Like all the simulator's globals it is never destroyed: HIP calls us from its own destructors.
const Settings& settings() {
  static const Settings& all = *new Settings(read_settings());
  return all;
}

}  // namespace tw::sim
