#include "reference/linear.h"

#include <cmath>
#include <numeric>

#include "reference/activations.h"

namespace tw::reference {
namespace {

double load_or(const tw_tensor* tensor, const Index& index, double absent) {
  return tensor == nullptr ? absent : load(*tensor, index);
}

double turn(const tw_linear_rope& rope, int64_t row, int64_t column, double own, double partner) {
  const auto position = static_cast<float>(load(*rope.positions, {row}));
  const auto frequency = static_cast<float>(load(*rope.frequencies, {column % rope.head_size / 2}));
  const double angle = position * frequency;  // rounded to f32, as in PyTorch's models
  const double sine = column % 2 == 0 ? -std::sin(angle) : std::sin(angle);
  return rope.magnitude * (own * std::cos(angle) + partner * sine);
}

}  // namespace

NormalizedRow normalized_row(const tw_linear_args& args, int64_t row) {
  const int64_t k = args.x->shape[1];
  std::vector<double> x(k);
  for (int64_t column = 0; column < k; ++column) {
    x[column] = load(*args.x, {column, row});
  }
  const auto count = static_cast<double>(k);
  const double mean = args.norm == TW_NORM_LAYER ? std::reduce(x.begin(), x.end()) / count : 0;
  double squares = 0;
  for (const double value : x) {
    squares += (value - mean) * (value - mean);
  }
  const double scale =
      args.norm == TW_NORM_NONE ? 1 : 1 / std::sqrt(squares / count + args.epsilon);
  NormalizedRow result = {x, x};
  for (int64_t column = 0; column < k; ++column) {
    const double factor = scale * load_or(args.norm_weight, {column}, 1);
    const double bias = load_or(args.norm_bias, {column}, 0);
    result.values[column] = (x[column] - mean) * factor + bias;
    result.magnitudes[column] =
        (std::abs(x[column]) + std::abs(mean)) * std::abs(factor) + std::abs(bias);
  }
  return result;
}

Products multiply_rows(std::span<const double> x, std::span<const float> weights) {
  Products products;
  for (size_t column = 0; column < x.size(); ++column) {
    const double product = x[column] * weights[column];
    products.sum += product;
    products.sum_of_magnitudes += std::abs(product);
    products.sum_of_squares += product * product;
  }
  return products;
}

bool is_turned(const tw_linear_args& args, int64_t column) {
  if (args.rope == nullptr) {
    return false;
  }
  const tw_linear_rope& rope = *args.rope;
  const int64_t queries = args.out == nullptr ? 0 : args.out->shape[1];
  const int64_t keys = rope.k_cache == nullptr ? 0 : rope.k_cache->shape[0] * rope.head_size;
  return column < queries + keys && column % rope.head_size / 2 < rope.frequencies->shape[0];
}

SourceColumns source_columns(const tw_linear_args& args, int64_t column) {
  if (args.is_gated != 0) {
    return {2 * column, 2 * column + 1};
  }
  return {column, is_turned(args, column) ? column ^ 1 : column};
}

double linear_output(const tw_linear_args& args, int64_t row, int64_t column, double own,
                     double partner) {
  if (is_turned(args, column)) {
    return turn(*args.rope, row, column, own, partner);
  }
  const double activated = activate(static_cast<tw_activation>(args.activation), own);
  return activated * (args.is_gated != 0 ? partner : 1) + load_or(args.residual, {column, row}, 0);
}

}  // namespace tw::reference
