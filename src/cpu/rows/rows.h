// The row ops on the CPU.
#pragma once

#include "core/backend.h"

namespace tw::cpu {

const char* run_rows(const Context& context, std::span<const RowProblem> problems);

}  // namespace tw::cpu
