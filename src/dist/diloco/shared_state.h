// What all workers hold bit for bit, and the outer optimiser that moves it.
#pragma once

#include "dist/diloco/codec.h"
#include "dist/diloco/large_vector.h"

namespace tw::dist {

struct SharedState {
  int64_t rounds = 0;
  int64_t steps = 0;
  Floats values;  // the weights, then each of the outer optimiser's moments

  [[nodiscard]] uint64_t digest() const;
};

class OuterOptimizer {
 public:
  explicit OuterOptimizer(const tw_diloco_args& args);

  // How many of a state's values there are for each weight.
  [[nodiscard]] int values_per_weight() const;

  // Moves one block along its mean change, in the round after the state's last.
  void apply(SharedState& state, const Block& block, const float* change) const;

 private:
  int32_t kind_;
  double rate_;
  double momentum_;
  double beta2_;
  double eps_;
};

}  // namespace tw::dist
