// Choosing the scale and offset with which whole levels come closest to a group of weights.
//
// Given levels, least squares gives the best scale and offset; given those, rounding gives the best
// levels. The error has many local minima, so a fit starts from several scales and keeps the best.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

namespace tw::model {

// A weight is scale * level + offset.
struct Line {
  float scale = 0;
  float offset = 0;
};

// The first of the values that are largest in magnitude, with its sign. None is NaN.
inline float extreme_of(const float* values, int count) {
  float largest = 0;
#pragma omp simd reduction(max : largest)
  for (int i = 0; i < count; ++i) {
    largest = std::fabs(values[i]) > largest ? std::fabs(values[i]) : largest;
  }
  return *std::find_if(values, values + count,
                       [&](float value) { return std::fabs(value) == largest; });
}

// With no branch, which would keep a loop from becoming vector code. The addition changes only a
// scale so small that a block stores it as zero, where any levels will do.
inline float finite_reciprocal(float scale) {
  return 1 / (scale + std::copysign(1e-30F, scale));
}

template <int lowest, int highest>
float nearest_level(float exact) {
  constexpr float rounder = 0x1.8p23F;  // floats of this size are whole
  // Integers are clamped in half the instructions, and these floats are ordered like their bits.
  const auto bits = std::bit_cast<int32_t>(exact + rounder);
  constexpr auto zero = std::bit_cast<int32_t>(rounder);
  return std::bit_cast<float>(std::min(std::max(bits, zero + lowest), zero + highest)) - rounder;
}

// `size` weights, and levels from `lowest` to `highest`.
template <int size, int lowest, int highest>
class Group {
 public:
  explicit Group(const float* weights) : weights_(weights) {}

  std::array<int, size> levels(Line line) const {
    std::array<int, size> chosen;
#pragma omp simd
    for (int i = 0; i < size; ++i) {
      chosen[i] = static_cast<int>(level(i, line));
    }
    return chosen;
  }

  float squared_error(Line line) const {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < size; ++i) {
      const float error = line.scale * level(i, line) + line.offset - weights_[i];
      sum += error * error;
    }
    return sum;
  }

  // With no offset. The starts put the extreme weight at `first`, `first + spacing`, and so on.
  float fit_scale(float first, float spacing, int starts) const {
    const float extreme = extreme_of(weights_, size);
    float best_scale = 0;
    float best_gain = 0;
    for (int start = 0; start < starts; ++start) {
      const Sums sums = sums_for({extreme / (first + spacing * start), 0});
      const float scale = sums.products * finite_reciprocal(sums.squares);
      if (const float gain = scale * sums.products; gain > best_gain) {
        best_gain = gain;
        best_scale = scale;
      }
    }
    return best_scale;
  }

  // With a scale of at least 0 and an offset of at most 0, for levels from 0.
  Line fit_line() const {
    const float bottom = std::min(*std::min_element(weights_, weights_ + size), 0.0F);
    const float range = *std::max_element(weights_, weights_ + size) - bottom;
    Line best = {range / highest, bottom};
    float best_error = squared_error(best);
    for (const float spare : {-1.2F, -0.9F, -0.6F, -0.3F, 0.0F, 0.3F, 0.6F, 1.0F, 1.5F}) {
      const float scale = range / (highest + spare);
      const Line line = refined({scale, bottom < 0 ? bottom + scale * spare / 2 : 0});
      if (const float error = squared_error(line); error < best_error) {
        best_error = error;
        best = line;
      }
    }
    return refined(best);
  }

 private:
  struct Sums {
    float weights;
    float levels;
    float squares;   // of levels
    float products;  // of levels and weights
  };

  float level(int i, Line line) const {
    return nearest_level<lowest, highest>((weights_[i] - line.offset) *
                                          finite_reciprocal(line.scale));
  }

  Sums sums_for(Line line) const {
    float weights = 0;
    float levels = 0;
    float squares = 0;
    float products = 0;
#pragma omp simd reduction(+ : weights, levels, squares, products)
    for (int i = 0; i < size; ++i) {
      const float chosen = level(i, line);
      weights += weights_[i];
      levels += chosen;
      squares += chosen * chosen;
      products += chosen * weights_[i];
    }
    return {weights, levels, squares, products};
  }

  // The best line through the levels that `line` gives.
  Line refined(Line line) const {
    const Sums sums = sums_for(line);
    const float spread = size * sums.squares - sums.levels * sums.levels;
    if (spread <= 0) {
      return line;
    }
    const float scale = (size * sums.products - sums.levels * sums.weights) / spread;
    const float offset = (sums.weights - scale * sums.levels) / size;
    return offset <= 0 ? Line{scale, offset} : Line{sums.products / sums.squares, 0};
  }

  const float* weights_;
};

}  // namespace tw::model
