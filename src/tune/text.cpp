#include "tune/text.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "core/error.h"
#include "core/tensor.h"
#include "core/text.h"

namespace tw::tune {
namespace {

constexpr std::array<std::string_view, 5> activation_names = {"none", "relu", "gelu", "gelu_tanh",
                                                              "silu"};

}  // namespace

std::string quantity_text(double value, std::string_view unit) {
  constexpr std::array prefixes = {"n", "u", "m", "", "k", "M", "G", "T", "P"};
  if (value == 0) {
    return fmt::format("0 {}", unit);
  }
  size_t prefix = 0;
  for (value *= 1e9; value >= 999.5 && prefix + 1 < prefixes.size(); value /= 1000) {
    ++prefix;
  }
  const int decimals = (value < 99.95 ? 1 : 0) + (value < 9.995 ? 1 : 0);
  return fmt::format("{:.{}f} {}{}", value, decimals, prefixes[prefix], unit);
}

std::string tensor_text(const tw_tensor& view) {
  const Tensor tensor(&view, "an operand");
  return fmt::format("{}{} strides {} at +{}", tensor.type().name, shape_text(tensor.shape()),
                     shape_text(tensor.strides()), reinterpret_cast<uintptr_t>(view.data) % 256);
}

std::string_view activation_name(tw_activation activation) {
  return activation_names.at(activation);
}

tw_activation parse_activation(std::string_view name) {
  const auto found = std::ranges::find(activation_names, lower_case(name));
  if (found == activation_names.end()) {
    fail(TW_ERROR_ARGUMENT, "unknown activation '{}'; expected one of {}", name,
         fmt::join(activation_names, ", "));
  }
  return static_cast<tw_activation>(found - activation_names.begin());
}

}  // namespace tw::tune
