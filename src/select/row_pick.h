// Picks the configs of a row op's kernel.
#pragma once

#include <span>
#include <vector>

#include "common/rows/launch.h"
#include "select/gpu_target.h"

namespace tw::select {

// One for each of the problems that share a launch.
std::vector<RowConfig> pick_rows(std::span<const RowProblem> problems, const GpuTarget& target);

}  // namespace tw::select
