// Runs a planned matmul on the threads.
#pragma once

#include "cpu/matmul/plan.h"

namespace tw::cpu {

// Fails only for want of scratch memory, and then before it writes anything.
void run_plan(const Plan& plan, const Matmul& problem);

}  // namespace tw::cpu
