// Which configs can run a problem on a GPU.
#pragma once

#include "select/gemm_shape.h"
#include "select/gpu_target.h"

namespace tw::select {

// The first rule that the plan breaks, or null if its kernel compiles, fits and is right.
const char* broken_rule(const GemmPlan& plan, const GemmShape& shape, const GpuTarget& target);

}  // namespace tw::select
