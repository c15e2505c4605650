// Sampling on the CPU.
#pragma once

#include "core/backend.h"

namespace tw::cpu {

const char* sample(const Sample& problem);

}  // namespace tw::cpu
