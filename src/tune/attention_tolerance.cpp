#include "tune/attention_tolerance.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/dtype.h"

namespace tw::tune {
namespace {

using reference::Term;

// The relative error of a long sum, whose roundings may all point one way: tensor cores truncate.
double sum_rounding(size_t count) {
  return (static_cast<double>(count) / 2 + 8) * f32_rounding;
}

// Partial sums of a dot product stay well below the product of the two norms.
double dot_rounding(int64_t size) {
  return (static_cast<double>(size) / 8 + 4) * f32_rounding;
}

// Half of f16's smallest step, by what a kernel may multiply afterwards. Other types lose only
// what f32's exponential does.
double underflow(const tw_attention_args& args) {
  const double later_scale = std::abs(args.scale) > 1 ? std::abs(args.scale) : 1;
  return (args.q->dtype == TW_F16 ? 0x1p-25 : 0x1p-120) * later_scale / (1 - args.dropout);
}

}  // namespace

// With 8 bits, P and V are both rounded to e4m3, and Q and K to int8.
AttentionTolerance::AttentionTolerance(const tw_attention_args& args)
    : is_eight_bit_(args.precision == TW_PRECISION_8BIT),
      weight_rounding_(is_eight_bit_ ? 0x1p-3 : std::exp2(-info(DType{args.q->dtype}).precision)),
      underflow_(underflow(args)),
      product_rounding_(is_eight_bit_ ? 0x1p-7 : dot_rounding(args.q->shape[3])),
      difference_rounding_(dot_rounding(args.v->shape[3]) + 8 * f32_rounding) {}

// A handful of steps make score - lse, and its exponential takes a few more.
double AttentionTolerance::exponent_error(const Term& term) const {
  return product_rounding_ * term.product_size + 4 * f32_rounding * (term.exponent_size + 2);
}

// Each weight's error is bounded, and its sign is unrelated to that of the row that it weighs. So
// the errors add up as a random walk, to which three times the root of their squared bounds is over
// five deviations. What they have in common, as through the softmax's sum, scales the result.
// For normal bf16 data and 1,000 keys, this comes to about one key's share of an output.
std::vector<Expected> AttentionTolerance::row(const reference::Terms& terms, int64_t width) const {
  const double rounding = weight_rounding_ + sum_rounding(terms.size());
  std::vector<double> squares(width);
  double mass = std::numeric_limits<double>::min();
  double exponent_errors = 0;
  for (const Term& term : terms) {
    const double error = std::abs(term.weight) * (rounding + exponent_error(term)) +
                         difference_rounding_ * term.difference_size + underflow_;
    mass += term.probability;
    exponent_errors += term.probability * exponent_error(term);
    for (int64_t column = 0; column < width; ++column) {
      squares[column] += error * term.row[column] * error * term.row[column];
    }
  }
  if (is_eight_bit_) {
    std::ranges::fill(squares, std::ranges::max(squares));  // V's elements share their scales
  }
  const double common = rounding + exponent_errors / mass;
  std::vector<Expected> expected;
  for (const double value : reference::add_up(terms, width)) {
    expected.push_back({value, 3 * std::sqrt(squares[expected.size()]) + common * std::abs(value)});
  }
  return expected;
}

// An exponential need be only a few bits better than the weights that it makes.
Expected AttentionTolerance::lse(const reference::Softmax& softmax) const {
  double tolerance =
      sum_rounding(softmax.terms.size()) + weight_rounding_ / (is_eight_bit_ ? 2 : 16);
  for (const Term& term : softmax.terms) {
    tolerance += term.probability * exponent_error(term);
  }
  return {softmax.lse, tolerance};
}

}  // namespace tw::tune
