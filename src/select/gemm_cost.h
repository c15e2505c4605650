// The cost model: how long a GEMM plan takes, well enough to rank plans.
#pragma once

#include "select/gemm_shape.h"
#include "select/gpu_target.h"

namespace tw::select {

double estimate_seconds(const GemmPlan& plan, const GemmShape& shape, const GpuTarget& target);

}  // namespace tw::select
