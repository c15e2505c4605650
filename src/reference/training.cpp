#include "reference/training.h"

#include <algorithm>

namespace tw::reference {
namespace {

int64_t target_of(const tw_cross_entropy_args& args, const Index& row) {
  return static_cast<int64_t>(load(*args.targets, row));
}

Bounded logit(const tw_cross_entropy_args& args, const Index& row, int64_t column) {
  Index index = {column};
  std::copy(row.begin(), row.end() - 1, index.begin() + 1);
  return element(args.logits, index);
}

}  // namespace

Bounded cross_entropy_lse(const tw_cross_entropy_args& args, const Index& row) {
  if (target_of(args, row) == args.ignore_index) {
    return {};
  }
  const int64_t classes = size_from_end(*args.logits, 0);
  Bounded peak = logit(args, row, 0);
  for (int64_t column = 1; column < classes; ++column) {
    peak.value = std::max(peak.value, logit(args, row, column).value);
  }
  const Bounded sum = sum_over(
      classes, [&](int64_t column) { return exponential(logit(args, row, column) - peak); });
  // A kernel may shift by the target's logit in place of the peak.
  const double detour = std::min(peak.value - logit(args, row, target_of(args, row)).value, 28.0);
  return peak + Bounded::step(std::log(sum.value),
                              sum.error / sum.value + 6 * detour * Bounded::rounding, 2);
}

Bounded cross_entropy_loss(const tw_cross_entropy_args& args, const Index& row) {
  const int64_t target = target_of(args, row);
  return target == args.ignore_index ? Bounded{}
                                     : cross_entropy_lse(args, row) - logit(args, row, target);
}

Bounded cross_entropy_gradient(const tw_cross_entropy_args& args, const Index& index) {
  const Index row = row_of(index);
  const int64_t target = target_of(args, row);
  if (target == args.ignore_index) {
    return {};
  }
  const Bounded chance = exponential(element(args.logits, index) - element(args.lse, row));
  return (chance - Bounded{index[0] == target ? 1.0 : 0.0}) * element(args.d_losses, row, 1);
}

AdamWElement adamw_element(const tw_adamw_args& args, const tw_adamw_tensors& tensors,
                           const Index& index) {
  const Bounded gradient = element(tensors.gradient, index) * element(args.gradient_scale, {}, 1);
  const Bounded before = element(tensors.exp_avg, index);
  const Bounded mean = before + (gradient - before) * rounded(1 - args.beta1);
  const Bounded square = element(tensors.exp_avg_sq, index) * rounded(args.beta2) +
                         gradient * gradient * rounded(1 - args.beta2);
  const auto corrected = [&](Bounded moment, double beta) {
    return moment * rounded(1 / (1 - std::pow(beta, args.step)));
  };
  const Bounded root = power(corrected(square, args.beta2), 0.5);
  const Bounded change = corrected(mean, args.beta1) * power(root + rounded(args.epsilon), -1);
  return {mean, square,
          element(tensors.parameter, index) * rounded(1 - args.learning_rate * args.weight_decay) -
              rounded(args.learning_rate) * change};
}

Bounded gradient_norm(std::span<const tw_tensor* const> gradients) {
  Bounded total;
  for (const tw_tensor* gradient : gradients) {
    total = total + sum_over(element_count(*gradient), [&](int64_t ordinal) {
              const Bounded value = element(gradient, unravel(*gradient, ordinal));
              return value * value;
            });
  }
  return total.value == 0 ? Bounded{} : power(total, 0.5);
}

Bounded clipping_scale(Bounded norm, double max_norm) {
  const Bounded ratio = rounded(max_norm) * power(norm + rounded(1e-6), -1);
  return ratio.value - ratio.error > 1 ? Bounded{1}
                                       : Bounded{std::min(ratio.value, 1.0), ratio.error};
}

}  // namespace tw::reference
