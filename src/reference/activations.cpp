#include "reference/activations.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace tw::reference {

double activate(tw_activation activation, double x, double p, double q) {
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
    case TW_ACTIVATION_ABS:
      return std::abs(x);
    case TW_ACTIVATION_LEAKY_RELU:
      return x < 0 ? p * x : x;
    case TW_ACTIVATION_CLIPPED_RELU:
      return x <= p ? 0 : std::min(x, q);
    case TW_ACTIVATION_CLAMP:
      return x < p ? p : std::min(x, q);
    case TW_ACTIVATION_SIGMOID:
      return 1 / (1 + std::exp(-x));
    case TW_ACTIVATION_TANH:
      return q * std::tanh(p * x);
    case TW_ACTIVATION_SCALED_GELU:
      return p * activate(TW_ACTIVATION_GELU_TANH, x);
    case TW_ACTIVATION_SWISH:
      return x / (1 + std::exp(-p * x));
    case TW_ACTIVATION_NONE:
      break;
  }
  return x;
}

double activation_slope(tw_activation activation, double x, double p, double q) {
  switch (activation) {
    case TW_ACTIVATION_NONE:
      return 1;
    case TW_ACTIVATION_RELU:
      return x > 0 ? 1 : 0;
    case TW_ACTIVATION_ABS:
      return x > 0 ? 1 : -1;
    case TW_ACTIVATION_LEAKY_RELU:
      return x > 0 ? 1 : p;
    case TW_ACTIVATION_CLIPPED_RELU:
    case TW_ACTIVATION_CLAMP:
      return x > p && x < q ? 1 : 0;
    default:
      // The others are smooth, and a central difference is right to ten digits.
      constexpr double step = 0x1p-18;
      return (activate(activation, x + step, p, q) - activate(activation, x - step, p, q)) /
             (2 * step);
  }
}

}  // namespace tw::reference
