// A matmul on the CPU with its tuned pick, if it has one.
#pragma once

#include "core/backend.h"
#include "core/general_matmul.h"

namespace tw::cpu {

// The name of the kernel that served it, or null if there is no pick that can.
const char* tuned_matmul(const Context& context, std::string_view device,
                         const GeneralMatmul& problem, bool is_basic);

}  // namespace tw::cpu
