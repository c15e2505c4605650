#include "reference/sample.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>

namespace tw::reference {

std::vector<double> token_chances(std::span<const float> logits, const tw_sampling& sampling) {
  std::vector<double> values;
  for (const float logit : logits) {
    values.push_back(std::isnan(logit) ? -INFINITY : std::min(logit, FLT_MAX));
  }
  const auto largest = std::ranges::max_element(values);
  std::vector<double> chances(values.size());
  if (sampling.temperature == 0) {
    chances[largest - values.begin()] = 1;
    return chances;
  }
  const auto weight = [&](double value) {
    return std::exp((value - *largest) / sampling.temperature);
  };
  const auto weight_from = [&](double least) {
    return std::accumulate(values.begin(), values.end(), 0.0, [&](double sum, double value) {
      return value < least ? sum : sum + weight(value);
    });
  };

  std::vector<double> sorted = values;
  std::ranges::sort(sorted, std::greater());
  size_t last = std::min<size_t>(sampling.top_k - 1, sorted.size() - 1);  // 0 wraps to all
  if (sampling.top_p < 1) {
    double wanted = sampling.top_p * weight_from(sorted[last]);
    for (size_t index = 0; index < last; ++index) {
      wanted -= weight(sorted[index]);
      last = wanted <= 0 ? index : last;
    }
  }
  const double total = weight_from(sorted[last]);
  for (size_t token = 0; token < values.size(); ++token) {
    chances[token] = values[token] < sorted[last] ? 0 : weight(values[token]) / total;
  }
  return chances;
}

}  // namespace tw::reference
