// What the system says about this machine.
#pragma once

#include <cstdint>
#include <string>

namespace tw::os {

// Empty if the system does not say.
std::string processor_name();

// The share of the last-level cache that one core can use, or 0.
uint64_t cache_bytes();

uint64_t memory_bytes();

// What the system could still give this process without swapping, within its container's limit.
uint64_t available_memory();

// An Arm core shows these to the system alone. All are false on other processors.
struct ArmFeatures {
  bool dotprod = false;
  bool i8mm = false;
  bool bf16 = false;
};
ArmFeatures arm_features();

}  // namespace tw::os
