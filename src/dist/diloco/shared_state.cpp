// Workers on different processors must get the same bits, so this uses only the operations that
// IEEE 754 fixes, and is compiled with no fused multiplies.
#include "dist/diloco/shared_state.h"

#include <xxhash.h>

#include <cmath>

namespace tw::dist {
namespace {

// The last bit of std::pow differs among C libraries.
double power(double base, int64_t exponent) {
  double result = 1;
  for (; exponent > 0; exponent /= 2) {
    result *= exponent % 2 == 1 ? base : 1;
    base *= base;
  }
  return result;
}

}  // namespace

uint64_t SharedState::digest() const {
  return XXH3_64bits_withSeed(values.data(), values.size() * sizeof(float), steps);
}

OuterOptimizer::OuterOptimizer(const tw_diloco_args& args)
    : kind_(args.outer_optimizer),
      rate_(args.outer_lr),
      momentum_(args.outer_momentum),
      beta2_(args.outer_beta2),
      eps_(args.outer_eps) {}

int OuterOptimizer::values_per_weight() const {
  return kind_ == TW_OUTER_SGD ? 1 : (kind_ == TW_OUTER_NESTEROV ? 2 : 3);
}

void OuterOptimizer::apply(SharedState& state, const Block& block, const float* change) const {
  const size_t weight_count = state.values.size() / values_per_weight();
  const int64_t count = block.count();
  const auto rate = static_cast<float>(rate_);
  const auto momentum = static_cast<float>(momentum_);
  float* weights = state.values.data() + block.first;
  if (kind_ == TW_OUTER_SGD) {
    for (int64_t index = 0; index < count; ++index) {
      weights[index] += rate * change[index];
    }
    return;
  }
  float* means = weights + weight_count;
  if (kind_ == TW_OUTER_NESTEROV) {
    for (int64_t index = 0; index < count; ++index) {
      means[index] = momentum * means[index] + change[index];
      weights[index] += rate * (change[index] + momentum * means[index]);
    }
    return;
  }
  float* squares = means + weight_count;
  const auto beta2 = static_cast<float>(beta2_);
  const auto mean_gain = static_cast<float>(1 - momentum_);
  const auto square_gain = static_cast<float>(1 - beta2_);
  const auto step = static_cast<float>(rate_ / (1 - power(momentum_, state.rounds + 1)));
  const auto unbias = static_cast<float>(1 / (1 - power(beta2_, state.rounds + 1)));
  const auto eps = static_cast<float>(eps_);
  for (int64_t index = 0; index < count; ++index) {
    means[index] = momentum * means[index] + mean_gain * change[index];
    squares[index] = beta2 * squares[index] + square_gain * change[index] * change[index];
    weights[index] += step * means[index] / (std::sqrt(squares[index] * unbias) + eps);
  }
}

}  // namespace tw::dist
