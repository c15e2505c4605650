// Figures and names as people read and write them.
#pragma once

#include <string>
#include <string_view>

#include "tilewright/matmul.h"

namespace tw::tune {

// Three significant digits and a decimal prefix: "16.9 us", "1.39 PFLOP/s".
std::string quantity_text(double value, std::string_view unit);

// Type, shape, strides and alignment: "bf16[2, 3] strides [3, 1] at +0".
std::string tensor_text(const tw_tensor& view);

// "none", "relu", "gelu", "gelu_tanh" or "silu", which is read in either letter case.
std::string_view activation_name(tw_activation activation);
tw_activation parse_activation(std::string_view name);

}  // namespace tw::tune
