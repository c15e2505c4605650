// Fitting the steps of several blocks at once, for the types that have only a step and 32 levels.
//
// It is the fit of fit.h with a block in each vector lane, since for so few starts the sums across
// lanes and the divisions would take longer than all else.
#pragma once

#include "common/formats.h"
#include "model/quantize/fit.h"

namespace tw::model {

template <int lowest, int highest>
class StepFit {
 public:
  static constexpr int size = 32;
  static constexpr int blocks = 16;

  // `count` is at most `blocks`.
  StepFit(const float* weights, int count) {
    for (int block = 0; block < count; ++block) {
      for (int i = 0; i < size; ++i) {
        weights_[i][block] = weights[block * size + i];
      }
    }
  }

  // The starts put the extreme weight at half a level below the lowest, and then further up.
  std::array<F16, blocks> steps(int starts) const {
    const Lanes extremes = find_extremes();
    Lanes fitted = {};
    Lanes gains = {};
    for (int start = 0; start < starts; ++start) {
      improve(divided(extremes, lowest - 0.5F + 0.4F * start), fitted, gains);
    }
    // The plain choice competes too, so no block is worse than with it.
    const Candidates plain = stored(divided(extremes, lowest));
    const Candidates best = stored(fitted);
    std::array<F16, blocks> chosen;
    for (int block = 0; block < blocks; ++block) {
      chosen[block] = (best.errors[block] < plain.errors[block] ? best : plain).steps[block];
    }
    return chosen;
  }

 private:
  using Lanes = std::array<float, blocks>;

  struct Candidates {
    std::array<F16, blocks> steps;
    Lanes errors = {};
  };

  static Lanes divided(Lanes values, float divisor) {
    std::ranges::transform(values, values.begin(), [&](float value) { return value / divisor; });
    return values;
  }

  // Calls add(block, weight, level) for each weight.
  template <class Add>
  void for_each_level(Lanes scales, const Add& add) const {
#pragma omp simd
    for (int block = 0; block < blocks; ++block) {
      scales[block] = finite_reciprocal(scales[block]);
    }
    for (const Lanes& weights : weights_) {
#pragma omp simd
      for (int block = 0; block < blocks; ++block) {
        add(block, weights[block], nearest_level<lowest, highest>(weights[block] * scales[block]));
      }
    }
  }

  // As extreme_of().
  Lanes find_extremes() const {
    Lanes extremes = {};
    for (const Lanes& weights : weights_) {
#pragma omp simd
      for (int block = 0; block < blocks; ++block) {
        const float weight = weights[block];
        const float extreme = extremes[block];
        extremes[block] = std::fabs(weight) > std::fabs(extreme) ? weight : extreme;
      }
    }
    return extremes;
  }

  // Takes the best scale for the levels that `starts` give, where it removes more squared error.
  void improve(const Lanes& starts, Lanes& scales, Lanes& gains) const {
    Lanes squares = {};
    Lanes products = {};
    for_each_level(starts, [&](int block, float weight, float level) {
      squares[block] += level * level;
      products[block] += level * weight;
    });
#pragma omp simd
    for (int block = 0; block < blocks; ++block) {
      const float scale = products[block] * finite_reciprocal(squares[block]);
      const float gain = scale * products[block];
      const float kept = scales[block];
      scales[block] = gain > gains[block] ? scale : kept;
      gains[block] = std::max(gain, gains[block]);
    }
  }

  Candidates stored(Lanes scales) const {
    Candidates candidates;
    for (int block = 0; block < blocks; ++block) {
      candidates.steps[block] = narrow<F16>(scales[block]);
      scales[block] = widen<float>(candidates.steps[block]);
    }
    Lanes errors = {};
    for_each_level(scales, [&](int block, float weight, float level) {
      const float error = scales[block] * level - weight;
      errors[block] += error * error;
    });
    candidates.errors = errors;
    return candidates;
  }

  std::array<Lanes, size> weights_ = {};
};

}  // namespace tw::model
