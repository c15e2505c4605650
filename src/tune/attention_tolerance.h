// How far attention's results may be from the exact ones, from the operands and their type.
#pragma once

#include "reference/attention.h"
#include "tune/check.h"

namespace tw::tune {

// Scores, the softmax and all sums are worked in f32. The weights of the second product, P and dS,
// may be rounded to the operands' type.
class AttentionTolerance {
 public:
  explicit AttentionTolerance(const tw_attention_args& args);

  // A row of out or of a gradient.
  [[nodiscard]] std::vector<Expected> row(const reference::Terms& terms, int64_t width) const;

  [[nodiscard]] Expected lse(const reference::Softmax& softmax) const;

 private:
  [[nodiscard]] double exponent_error(const reference::Term& term) const;

  bool is_eight_bit_;
  double weight_rounding_;      // relative
  double underflow_;            // absolute, for weights below the type's normal numbers
  double product_rounding_;     // of dot(q, k), relative to |q| |k|
  double difference_rounding_;  // likewise, of dot(d_out, v) and dot(d_out, out)
};

}  // namespace tw::tune
