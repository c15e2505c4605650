// What each output of a linear layer should be, and how far the header lets it be from that.
//
// The roundings of x and the weights are too many and too coarse for a worst case to catch a fault.
// They are independent, so their variances add up, and a sum may be six deviations off: chance
// does that less than once in 500 million.
#pragma once

#include <unordered_map>

#include "reference/linear.h"
#include "tune/check.h"
#include "tune/linear_case.h"
#include "tune/random_weights.h"

namespace tw::tune {

// For each element, the largest magnitude in its block of `block_size`.
std::vector<double> block_peaks(std::span<const double> row, size_t block_size);

class LinearOracle {
 public:
  // It refers to all three. `args` is in host memory.
  LinearOracle(const LinearCase& problem, const tw_linear_args& args, const RandomWeights& weights)
      : problem_(problem), type_(problem.weight_type()), args_(args), weights_(weights) {}

  // Columns are counted through out, k_cache and v_cache in turn.
  Expected output(int64_t row, int64_t column);

 private:
  // A row of x or of the weights, with the variance of each element's rounding.
  template <class Real>
  struct Row {
    std::vector<Real> values;
    std::vector<double> variances;
  };

  const Row<double>& input_row(int64_t row);
  const Row<float>& weight_row(int64_t column);
  Expected sum(int64_t row, int64_t column);

  const LinearCase& problem_;
  const WeightType& type_;
  const tw_linear_args& args_;
  const RandomWeights& weights_;
  std::unordered_map<int64_t, Row<double>> input_rows_;
  std::unordered_map<int64_t, Row<float>> weight_rows_;
};

}  // namespace tw::tune
