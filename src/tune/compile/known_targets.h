// The GPUs that kernels can be compiled for with none present.
#pragma once

#include <string_view>
#include <vector>

#include "select/gpu_target.h"

namespace tw::tune {

struct CompileTarget {
  select::GpuTarget gpu;  // with the processors of a common model
  std::string feature;    // ":xnack+" or ":xnack-"; code with neither runs under both

  [[nodiscard]] std::string name() const { return gpu.name + feature; }
};

std::vector<std::string> known_target_names();

// In either letter case. Fails with a list of the known ones.
CompileTarget parse_target(std::string_view name);

}  // namespace tw::tune
