// Choosing the scale and offset with which whole levels come closest to a group of weights.
//
// Given levels, least squares gives the best scale and offset; given those, rounding gives the best
// levels. The error has many local minima, so a fit starts from several scales and keeps the best.
//
// Each vector lane fits a group of its own. Nothing is added up across lanes, which would take
// longer than all else, and would make the result depend on the width of the vectors.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>

namespace tw::model {

constexpr int lane_count = 16;
using Lanes = std::array<float, lane_count>;

template <class Body>
void for_each_lane(const Body& body) {
#pragma omp simd
  for (int lane = 0; lane < lane_count; ++lane) {
    body(lane);
  }
}

// A weight is scale * level + offset.
struct Lines {
  Lanes scales = {};
  Lanes offsets = {};
};

// Keeps for each lane the first line with the least error.
class BestLines {
 public:
  BestLines() { errors_.fill(INFINITY); }

  void offer(const Lines& lines, const Lanes& errors) {
    for_each_lane([&](int lane) {
      const bool is_better = errors[lane] < errors_[lane];
      const auto keep = [&](float offered, float& kept) { kept = is_better ? offered : kept; };
      keep(lines.scales[lane], lines_.scales[lane]);
      keep(lines.offsets[lane], lines_.offsets[lane]);
      keep(errors[lane], errors_[lane]);
    });
  }

  [[nodiscard]] const Lines& lines() const { return lines_; }

 private:
  Lines lines_;
  Lanes errors_;
};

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

// A group of `size` weights in each lane, and levels from `lowest` to `highest`. Only levels that
// start at 0 have an offset.
template <int size, int lowest, int highest>
class Groups {
 public:
  // `count` groups, one after another. The lanes that are left over hold zeros.
  Groups(const float* weights, int count) : source_(weights) {
    for (int lane = 0; lane < count; ++lane) {
      for (int i = 0; i < size; ++i) {
        weights_[i][lane] = weights[lane * size + i];
      }
    }
  }

  [[nodiscard]] std::array<int, size> levels(int lane, float scale, float offset = 0) const {
    const float reciprocal = finite_reciprocal(scale);
    std::array<int, size> chosen;
#pragma omp simd
    for (int i = 0; i < size; ++i) {
      chosen[i] = static_cast<int>(level_of(source_[lane * size + i], reciprocal, offset));
    }
    return chosen;
  }

  [[nodiscard]] Lanes squared_errors(const Lines& lines) const {
    Lanes errors = {};
    for_each_level(lines, [&](int lane, float weight, float level) {
      const float error = lines.scales[lane] * level - less_offset(weight, lines.offsets[lane]);
      errors[lane] += error * error;
    });
    return errors;
  }

  // The first of the weights that are largest in magnitude, with its sign.
  [[nodiscard]] Lanes extremes() const {
    return pick([](float weight, float kept) { return std::fabs(weight) > std::fabs(kept); }, {});
  }

  // With no offsets. The starts put the extreme weight at `first`, `first + spacing`, and so on.
  [[nodiscard]] Lines fit_scales(const Lanes& extreme, float first, float spacing,
                                 int starts) const {
    BestLines best;
    for (int start = 0; start < starts; ++start) {
      Lines lines;
      for_each_lane(
          [&](int lane) { lines.scales[lane] = extreme[lane] / (first + spacing * start); });
      const Sums sums = sums_for(lines);
      Lanes errors;  // less the sum of the squared weights, which is the same for every start
      for_each_lane([&](int lane) {
        lines.scales[lane] = sums.products[lane] * finite_reciprocal(sums.squares[lane]);
        errors[lane] = -lines.scales[lane] * sums.products[lane];
      });
      best.offer(lines, errors);
    }
    return best.lines();
  }

  // With scales of at least 0 and offsets of at most 0.
  [[nodiscard]] Lines fit_lines() const {
    const Lanes bottoms = pick(std::less<>(), {});
    const Lanes tops = pick(std::greater<>(), weights_[0]);
    const auto spanning = [&](float spare_levels) {
      Lines lines;
      for_each_lane([&](int lane) {
        const float scale = (tops[lane] - bottoms[lane]) / (highest + spare_levels);
        const float centred = bottoms[lane] + scale * spare_levels / 2;
        lines.scales[lane] = scale;
        lines.offsets[lane] = bottoms[lane] < 0 ? centred : 0;
      });
      return lines;
    };
    BestLines best;
    best.offer(spanning(0), squared_errors(spanning(0)));
    for (const float spare : {-1.2F, -0.9F, -0.6F, -0.3F, 0.0F, 0.3F, 0.6F, 1.0F, 1.5F}) {
      const Lines lines = refined(spanning(spare));
      best.offer(lines, squared_errors(lines));
    }
    return refined(best.lines());
  }

 private:
  struct Sums {
    Lanes weights = {};
    Lanes levels = {};
    Lanes squares = {};   // of levels
    Lanes products = {};  // of levels and weights
  };

  static float less_offset(float weight, float offset) {
    return lowest == 0 ? weight - offset : weight;
  }

  static float level_of(float weight, float reciprocal, float offset) {
    return nearest_level<lowest, highest>(less_offset(weight, offset) * reciprocal);
  }

  template <class Beats>
  Lanes pick(const Beats& beats, Lanes kept) const {
    for (const Lanes& weights : weights_) {
      for_each_lane([&](int lane) {
        const float weight = weights[lane];
        const float before = kept[lane];
        kept[lane] = beats(weight, before) ? weight : before;
      });
    }
    return kept;
  }

  // Calls add(lane, weight, level) for each weight.
  template <class Add>
  void for_each_level(const Lines& lines, const Add& add) const {
    Lanes reciprocals;
    for_each_lane([&](int lane) { reciprocals[lane] = finite_reciprocal(lines.scales[lane]); });
    for (const Lanes& weights : weights_) {
      for_each_lane([&](int lane) {
        add(lane, weights[lane], level_of(weights[lane], reciprocals[lane], lines.offsets[lane]));
      });
    }
  }

  [[nodiscard]] Sums sums_for(const Lines& lines) const {
    Sums sums;
    for_each_level(lines, [&](int lane, float weight, float level) {
      if constexpr (lowest == 0) {
        sums.weights[lane] += weight;
        sums.levels[lane] += level;
      }
      sums.squares[lane] += level * level;
      sums.products[lane] += level * weight;
    });
    return sums;
  }

  // The best lines through the levels that `lines` give. Where all levels are equal, the line
  // stays.
  [[nodiscard]] Lines refined(Lines lines) const {
    const Sums sums = sums_for(lines);
    for_each_lane([&](int lane) {
      const float levels = sums.levels[lane];
      const float spread = size * sums.squares[lane] - levels * levels;
      const float scale = (size * sums.products[lane] - levels * sums.weights[lane]) / spread;
      const float offset = (sums.weights[lane] - scale * levels) / size;
      const float through_zero = sums.products[lane] / sums.squares[lane];
      const auto take = [&](float found, float& kept) { kept = spread > 0 ? found : kept; };
      take(offset <= 0 ? scale : through_zero, lines.scales[lane]);
      take(offset <= 0 ? offset : 0, lines.offsets[lane]);
    });
    return lines;
  }

  const float* source_;
  std::array<Lanes, size> weights_ = {};
};

}  // namespace tw::model
