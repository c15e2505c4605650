// The GPUs that can be simulated.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace tw::sim {

// In the order of the columns of isa/opcodes.inc.
enum class Chip : uint8_t { gfx90a, gfx942, gfx950, gfx1100, gfx1201 };

struct Target {
  Chip chip;
  std::string_view name;
  std::string_view features;  // as they follow the name in a target ID
  int generation;             // of the instruction encodings
  int lanes;                  // unless a kernel asks otherwise
  int shared_bytes;
  int compute_units;  // of the best-known product, as is the memory
  int memory_gib;
  uint32_t pci_id;
  std::array<uint8_t, 2> elf_machines;  // of the code that it runs: its own, and generic
};

inline constexpr std::array<Target, 5> targets = {{
    {Chip::gfx90a, "gfx90a", ":sramecc+:xnack-", 9, 64, 65536, 104, 64, 0x740f, {0x3f, 0x3f}},
    {Chip::gfx942, "gfx942", ":sramecc+:xnack-", 9, 64, 65536, 304, 192, 0x74a1, {0x4c, 0x5f}},
    {Chip::gfx950, "gfx950", ":sramecc+:xnack-", 9, 64, 163840, 256, 288, 0x75a0, {0x4f, 0x5f}},
    {Chip::gfx1100, "gfx1100", "", 11, 32, 65536, 96, 24, 0x744c, {0x41, 0x54}},
    {Chip::gfx1201, "gfx1201", "", 12, 32, 65536, 64, 16, 0x7550, {0x4e, 0x59}},
}};

constexpr const Target* find_target(std::string_view name) {
  for (const Target& target : targets) {
    if (target.name == name) {
      return &target;
    }
  }
  return nullptr;
}

}  // namespace tw::sim
