// Picks the configs of a row op's kernel.
#pragma once

#include "common/rows/launch.h"
#include "select/gpu_target.h"

namespace tw::select {

// The problems of one RoPE call get the same number of threads, so they can share a launch.
RowConfig pick_rows(const RowProblem& problem, const GpuTarget& target);

// For an elementwise problem that joins a RowList. It does not depend on the size.
RowConfig pick_row_list(const RowProblem& problem);

}  // namespace tw::select
