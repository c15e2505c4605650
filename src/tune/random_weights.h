// Made-up weights of any GGUF type: random levels and multiples, under steps of a realistic size.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/weight_type.h"
#include "tilewright/linear.h"

namespace tw::tune {

struct FreeWeights {
  void operator()(tw_weights* weights) const { tw_weights_free(weights); }
};
using Weights = std::unique_ptr<tw_weights, FreeWeights>;

struct WeightSizes {
  double deviation = 1;
  int octaves = 1;  // a block's step is up to this many factors of 2 from the usual one
};

class RandomWeights {
 public:
  RandomWeights(const WeightType& type, int64_t n, int64_t k, WeightSizes sizes, uint64_t seed);

  // A row's blocks, as a file stores them.
  [[nodiscard]] std::span<char> row(int64_t index);

  [[nodiscard]] std::vector<float> decoded_row(int64_t index) const;

  [[nodiscard]] Weights pack(const tw_context& context) const;

 private:
  const WeightType* type_;
  int64_t n_;
  int64_t k_;
  std::vector<char> bytes_;
};

}  // namespace tw::tune
