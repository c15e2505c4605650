// The atomic updates, which LDS, vector memory and scalar memory instructions share.
#pragma once

#include <cstdint>
#include <string_view>

namespace tw::sim {

struct Atomic {
  uint64_t (*update)(uint64_t old, uint64_t data, uint64_t second) = nullptr;
  int words = 1;
  bool has_second = false;   // such as the value to compare with
  bool is_exchange = false;  // the new value does not depend on the old
  bool is_f32_sum = false;

  // Gives the old value. A sum of f32 keeps subnormals as this pair of bits of MODE would have it.
  uint64_t apply(char* address, uint64_t data, uint64_t second, uint32_t subnormals = 3) const;
};

// By the end of a mnemonic, such as "add_u32" or "umax_x2". Null if there is none.
const Atomic* find_atomic(std::string_view operation);

}  // namespace tw::sim
