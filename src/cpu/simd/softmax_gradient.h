// The gradient of attention's softmax, from weights that are found again with the lse.
#pragma once

#include "cpu/simd/softmax.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

// Two rows as one row of a bf16 panel.
HWY_INLINE void store_across(Floats first, Floats second, float* to) {
  const auto high = hn::And(round_to_high_half(second), hn::Set(Tag<Word>(), 0xffff0000U));
  store_words(hn::Or(hn::ShiftRight<16>(round_to_high_half(first)), high),
              reinterpret_cast<std::byte*>(to));
}

template <class Lane>
void add_deltas(ConstWords out, ConstWords d_out, int rows, int64_t words, float* deltas) {
  constexpr int64_t group = word_bytes / sizeof(Lane);
  const auto load = [](ConstWords from, int row, int64_t column) HWY_ATTR -> Floats {
    const auto* elements = reinterpret_cast<const Lane*>(from.from(row, 0).data);
    return widen_bits<Lane, lanes>(load_bits<lanes>(elements + column, 1, lanes));
  };
  for (int row = 0; row < rows; ++row) {
    Floats sum = 0.0F;
    for (int64_t column = 0; column < words * group; column += lanes) {
      sum = sum + load(out, row, column) * load(d_out, row, column);
    }
    deltas[row] += hn::GetLane(hn::SumOfLanes(Tag<float>(), sum.vector));
  }
}

// One row's weights and score gradients: d_score = weight * (d_weight - delta).
class GradientRow {
 public:
  struct Values {
    Floats weight;
    Floats d_score;
  };

  // Filled only for the options that need them.
  struct Factors {
    KeyFloats dropout;
    KeyFloats cap_slopes;
  };

  // The scores of a query that sees nothing are all -infinity, and so is its lse.
  HWY_INLINE GradientRow(const float* scores, const float* d_weights, float lse, float delta)
      : scores_(scores), d_weights_(d_weights), lse_(lse == -infinity ? 0 : lse), delta_(delta) {}

  struct Options {
    float deferred_scale;
    float scale;
    bool has_dropout;
    bool has_cap;
  };

  [[nodiscard]] HWY_INLINE Values at(int column, Options options, const Factors& factors) const {
    // The lse was rounded, so a huge score can exceed it by enough to overflow.
    const Floats exponent = load_floats(scores_ + column) * options.deferred_scale - lse_;
    const Floats weight = decay(choose(0.0F < exponent, 0.0F, exponent), 1);
    Floats kept = weight;
    Floats d_weight = load_floats(d_weights_ + column);
    if (options.has_dropout) {
      kept = kept * load_floats(&factors.dropout[column]);
      d_weight = d_weight * load_floats(&factors.dropout[column]);
    }
    Floats d_score = weight * ((d_weight - delta_) * options.scale);
    if (options.has_cap) {
      d_score = d_score * load_floats(&factors.cap_slopes[column]);
    }
    return {kept, d_score};
  }

 private:
  const float* scores_;
  const float* d_weights_;
  float lse_;
  float delta_;
};

// In f32, rows and panels across the keys are one layout. In bf16, the two rows of scores of a pair
// of queries become their row of each panel. The strip has one head.
template <class Lane>
HWY_FLATTEN ScoreGradients differentiate(const Scores& scores, Words d_weights,
                                         const QueryLevel* levels, const float* deltas) {
  constexpr int group = word_bytes / sizeof(Lane);
  const Attention& problem = scores.problem;
  const GradientRow::Options options = {deferred_scale(problem), problem.scale, problem.dropout > 0,
                                        problem.soft_cap != 0};
  const Words words = scores.words;
  const int rows = scores.strip.queries;
  const int columns = scores.runs.columns();
  const bool needs_finish = !is_finished(scores);
  std::array<GradientRow::Factors, group> factors;
  const auto prepare = [&](int row) HWY_ATTR {
    const ScoreRow score_row(scores, row);
    if (needs_finish) {
      score_row.finish(factors[row % group].cap_slopes.data());
    }
    if (options.has_dropout) {
      score_row.draw_dropout(factors[row % group].dropout.data());
    }
    float* const values = floats_at(words, row);
    const auto [lse, lost] = levels[row];
    for (int column = 0; lost != 0 && column < columns; column += lanes) {
      store_floats(load_floats(values + column) - lse, values + column);
    }
    return GradientRow(values, floats_at(d_weights, row), lost != 0 ? lost : lse, deltas[row]);
  };
  for (int row = 0; row < rows; row += group) {
    const bool is_pair = group == 2 && row + 1 < rows;
    const GradientRow first_row = prepare(row);
    const GradientRow second_row = is_pair ? prepare(row + 1) : first_row;
    for (int column = 0; column < columns; column += lanes) {
      const auto first = first_row.at(column, options, factors.front());
      store_along<Lane>(first.d_score, floats_at(d_weights, row), column);
      if constexpr (group == 1) {
        store_floats(first.weight, floats_at(words, row, column));
      } else {
        const auto second = is_pair ? second_row.at(column, options, factors.back())
                                    : GradientRow::Values{0.0F, 0.0F};
        store_along<Lane>(second.d_score, floats_at(d_weights, row + 1), column);
        store_across(first.weight, second.weight, floats_at(words, row, column));
        store_across(first.d_score, second.d_score, floats_at(words, row + 1, column));
      }
    }
  }
  if constexpr (group == 1) {
    return {words, d_weights, d_weights};
  } else {
    return {{words.data, 2 * words.stride}, {words.from(1, 0).data, 2 * words.stride}, d_weights};
  }
}

template <class Lane>
inline constexpr SoftmaxKernels softmax_kernels = {weigh<Lane>, normalize, add_deltas<Lane>,
                                                   differentiate<Lane>};

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
