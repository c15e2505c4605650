// What --stats counts. Each kernel's totals are printed as the process ends.
#pragma once

#include <array>
#include <string>

#include "machine/instruction.h"

namespace tw::sim {

struct Statistics {
  struct Traffic {
    uint64_t read = 0;
    uint64_t written = 0;
  };

  uint64_t launches = 0;
  uint64_t waves = 0;
  std::array<uint64_t, unit_count> instructions = {};
  Traffic global = {};
  Traffic shared = {};
  uint64_t bank_conflicts = 0;
};

void add_statistics(const std::string& kernel, const Statistics& more);

}  // namespace tw::sim
