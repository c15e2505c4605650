// From the addresses that a wave's lanes give to host addresses that are safe to use.
#pragma once

#include "machine/work_group.h"

namespace tw::sim {

enum class Use : uint8_t { read, write, atomic };

struct Access {
  alignas(64) uint64_t addresses[max_lanes];
  Use use;
  int bytes;        // for each lane
  const Row* data;  // what a write stores

  [[nodiscard]] char* pointer(long lane) const { return reinterpret_cast<char*>(addresses[lane]); }
};

// Each of these makes host addresses of those of `lanes`, and gives the lanes that may go ahead.
// The others read zeros and write nothing. A fault stops the kernel.
struct Resolvers {
  using Resolve = LaneMask (*)(Wave& wave, Access& access, LaneMask lanes);

  Resolve global;
  Resolve shared;
  Resolve scratch;
  Resolve flat;
};

const Resolvers& resolvers();

// The same for the scalar unit's one global address.
bool resolve_scalar(Wave& wave, uint64_t address, int bytes, Use use);

}  // namespace tw::sim
