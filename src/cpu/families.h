// Picks among the ports that this machine can run.
#pragma once

#include <string>
#include <string_view>

#include "cpu/kernels.h"

namespace tw::cpu {

// Separated by spaces, fastest first.
std::string family_names();

// The fastest kernels for a type that go by `name`, or null. The name is a family, a full
// Kernels::name, or empty for any.
const Kernels* find_kernels(DType dtype, std::string_view name);

// The names that find_kernels knows for a type, separated by commas.
std::string kernel_choices(DType dtype);

}  // namespace tw::cpu
