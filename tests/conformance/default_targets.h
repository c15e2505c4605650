// The targets of what has no choice of kernels or types: one for each device.
#pragma once

#include "conformance/targets.h"

namespace tw::test {

inline std::vector<Target> default_targets() {
  std::vector<Target> targets = all_targets({DType::f32});
  std::erase_if(targets, [](const Target& target) { return !target.family.empty(); });
  return targets;
}

}  // namespace tw::test
