#include "reference/activations.h"

#include <cmath>
#include <numbers>

namespace tw::reference {

double activate(tw_activation activation, double x) {
  using std::numbers::pi;
  using std::numbers::sqrt2;
  switch (activation) {
    case TW_ACTIVATION_RELU:
      return x < 0 ? 0 : x;
    case TW_ACTIVATION_GELU:
      return x * std::erfc(-x / sqrt2) / 2;
    case TW_ACTIVATION_GELU_TANH:
      return x * (1 + std::tanh(std::sqrt(2 / pi) * (x + 0.044715 * x * x * x))) / 2;
    case TW_ACTIVATION_SILU:
      return x / (1 + std::exp(-x));
    case TW_ACTIVATION_NONE:
      break;
  }
  return x;
}

}  // namespace tw::reference
