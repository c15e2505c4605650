#include "tune/linear_oracle.h"

#include <algorithm>
#include <cmath>
#include <string_view>

#include "reference/activations.h"

namespace tw::tune {
namespace {

constexpr double allowed_deviations = 6;
constexpr double f16_rounding = 0x1p-11;
constexpr double bf16_rounding = 0x1p-8;

double square(double value) {
  return value * value;
}

// Of an error that is spread evenly from -bound to bound.
double variance_within(double bound) {
  return square(bound) / 3;
}

// The fraction by which a float that meets such weights may be rounded.
double input_rounding(const WeightType& type) {
  const std::string_view name = type.name;
  if (name == "f32") {
    return 0;
  }
  return name == "bf16" ? bf16_rounding : f16_rounding;
}

}  // namespace

std::vector<double> block_peaks(std::span<const double> row, size_t block_size) {
  std::vector<double> peaks(row.size());
  for (size_t start = 0; start < row.size(); start += block_size) {
    const size_t count = std::min(block_size, row.size() - start);
    double peak = 0;
    for (const double value : row.subspan(start, count)) {
      peak = std::max(peak, std::abs(value));
    }
    std::fill_n(&peaks[start], count, peak);
  }
  return peaks;
}

const LinearOracle::Row<double>& LinearOracle::input_row(int64_t row) {
  Row<double>& cached = input_rows_[row];
  if (!cached.values.empty()) {
    return cached;
  }
  const auto [values, magnitudes] = reference::normalized_row(args_, row);
  const bool has_norm = problem_.norm != TW_NORM_NONE;
  const double norm_rounding = has_norm ? (8 + std::sqrt(problem_.k)) * f32_rounding : 0;
  const bool is_rounded = has_norm || !problem_.x_is_exact;
  const double rounding = is_rounded ? input_rounding(type_) : 0;
  // ggml's blocks of x are as long as those of the weights, with 127 steps to their peak.
  const double half_step = is_rounded && type_.block_size > 1 ? 0.5 / 127 : 0;
  const std::vector<double> peaks = block_peaks(values, type_.block_size);
  cached.values = values;
  for (size_t column = 0; column < values.size(); ++column) {
    cached.variances.push_back(square(norm_rounding * magnitudes[column]) +
                               variance_within(rounding * values[column]) +
                               variance_within(half_step * peaks[column]));
  }
  return cached;
}

const LinearOracle::Row<float>& LinearOracle::weight_row(int64_t column) {
  Row<float>& cached = weight_rows_[column];
  if (!cached.values.empty()) {
    return cached;
  }
  cached.values = weights_.decoded_row(column);
  cached.variances.assign(cached.values.begin(), cached.values.end());
  // A scale, an offset and the weight made of them may each be rounded to 11 bits.
  const double rounding = type_.block_size > 1 ? f16_rounding : 0;
  std::ranges::transform(block_peaks(cached.variances, 32), cached.variances.begin(),
                         [&](double peak) { return 3 * variance_within(rounding * peak); });
  return cached;
}

Expected LinearOracle::sum(int64_t row, int64_t column) {
  const Row<double>& x = input_row(row);
  const Row<float>& weights = weight_row(column);
  const reference::Products products = reference::multiply_rows(x.values, weights.values);
  double variance = 0;
  for (size_t index = 0; index < x.values.size(); ++index) {
    variance += x.variances[index] * square(weights.values[index]) +
                weights.variances[index] * square(x.values[index]);
  }
  const double bias = args_.bias == nullptr ? 0 : reference::load(*args_.bias, {column});
  // The additions are in f32 and may all err one way, as in matmul.
  const double partial_sum =
      std::abs(products.sum) + 3 * std::sqrt(products.sum_of_squares) + std::abs(bias);
  const double additions = (static_cast<double>(problem_.k) / 2 + 8) * f32_rounding * partial_sum;
  return {products.sum + bias, allowed_deviations * std::sqrt(variance) + additions};
}

Expected LinearOracle::output(int64_t row, int64_t column) {
  const reference::SourceColumns sources = reference::source_columns(args_, column);
  const Expected own = sum(row, sources.own);
  const Expected partner = sources.partner == sources.own ? own : sum(row, sources.partner);
  const double value = reference::linear_output(args_, row, column, own.value, partner.value);
  if (reference::is_turned(args_, column)) {
    // The sine and the cosine may be a dozen roundings off.
    const double turning = 16 * f32_rounding * std::hypot(own.value, partner.value);
    return {value, std::abs(args_.rope->magnitude) *
                       (std::hypot(own.tolerance, partner.tolerance) + turning)};
  }
  double tolerance = own.tolerance;
  if (problem_.activation > TW_ACTIVATION_RELU) {
    tolerance = 1.13 * tolerance + 12 * f32_rounding * std::abs(own.value);  // as in matmul
  }
  if (problem_.is_gated) {
    const double gate = std::abs(reference::activate(problem_.activation, own.value));
    tolerance = tolerance * std::abs(partner.value) + (gate + tolerance) * partner.tolerance;
  }
  return {value, tolerance + 2 * f32_rounding * std::abs(value)};
}

}  // namespace tw::tune
