// From a band of dot products to scores: the window, the soft cap, ALiBi and masks; and dropout.
//
// A plain kernel leaves the products unscaled, and the scale joins the exponential's own factor. A
// general one works in natural units, since masks hold values that any factor would overflow.
#pragma once

#include "portable/attention/band.h"
#include "portable/attention/task.h"

namespace tw {

constexpr float ln_2 = 0.693147181F;

// Near 0 the quotient cancels, and the series is exact to the last place.
TW_INLINE float hyperbolic_tangent(float x) {
  const float square = x * x;
  const float series =
      -1.0F / 3 + square * (2.0F / 15 + square * (-17.0F / 315 + square * (62.0F / 2835)));
  return square < 0.08F ? x + x * square * series
                        : 1 - 2 * reciprocal_fast(1 + exp2_fast(2 * log2_e * x));
}

template <AttentionConfig config, class Band>
class ScoreRules {
 public:
  // The band begins at `row` of the sequence.
  TW_INLINE ScoreRules(const Task<config>& task, int row, const Visit& visit)
      : task_(task), problem_(task.problem()), row_(row), visit_(visit) {}

  // `gradients` is multiplied by the soft cap's derivative. The forward pass gives the scores
  // again.
  TW_INLINE void apply(Band& scores, Band& gradients) const {
    if constexpr (config.general) {
      scores.for_each([&](float& score, int, int) { score *= problem_.scale; });
      if (problem_.soft_cap != 0) {
        cap(scores, gradients);
      }
      if (problem_.alibi_slopes.data != nullptr) {
        add_alibi(scores);
      }
      if constexpr (config.mask != DType::i32) {
        add_mask(scores);
      }
      if (problem_.block_mask.data != nullptr) {
        hide_blocks(scores);
      }
    }
    hide_outside_window(scores);
  }

  // Zeroes what dropout drops, and multiplies the rest by `factor`.
  TW_INLINE void drop(Band& band, float factor) const {
    if (!config.general || problem_.dropout == 0) {
      return;
    }
    by_rows(band, [&](int slot) {
      return [&, slot, dropout = Dropout(problem_, task_.batch, head(slot))](float& value,
                                                                             int offset) {
        value = dropout.keeps(query(slot, offset), key(slot, offset)) ? value * factor : 0;
      };
    });
  }

 private:
  static constexpr bool transposed = config.rows_are_keys();

  TW_INLINE int position(int slot) const { return task_.position(row_ + Band::row(slot)); }
  TW_INLINE int column(int offset) const { return visit_.column + Band::first_column() + offset; }
  TW_INLINE int query(int slot, int offset) const {
    return transposed ? column(offset) : position(slot);
  }
  TW_INLINE int key(int slot, int offset) const {
    return transposed ? position(slot) : column(offset);
  }
  TW_INLINE int head(int slot) const {
    return transposed ? visit_.head : task_.head_of(row_ + Band::row(slot));
  }

  // prepare(slot) returns the function that is then called with each (value, offset) of that row.
  template <class Prepare>
  static TW_INLINE void by_rows(Band& band, Prepare prepare) {
#pragma unroll
    for (int slot = 0; slot < Band::slots; ++slot) {
      const auto visit = prepare(slot);
      band.for_each([&](float& value, int its_slot, int offset) {
        if (its_slot == slot) {
          visit(value, offset);
        }
      });
    }
  }

  TW_INLINE void hide_outside_window(Band& scores) const {
    if (visit_.crosses_end) {
      by_rows(scores, [&](int slot) {
        return [end = task_.window(position(slot)).end - column(0)](float& score, int offset) {
          score = offset >= end ? -infinity() : score;
        };
      });
    }
    if (visit_.crosses_begin) {
      const int sinks = transposed ? 0 : problem_.sink_tokens - column(0);
      by_rows(scores, [&](int slot) {
        return [sinks, begin = task_.window(position(slot)).begin - column(0)](float& score,
                                                                               int offset) {
          score = offset < begin && offset >= sinks ? -infinity() : score;
        };
      });
    }
  }

  TW_INLINE void cap(Band& scores, Band& gradients) const {
    const float inverse = 1 / problem_.soft_cap;
    scores.for_each_with(gradients, [&](float& score, int, int, float& gradient) {
      const float bounded = hyperbolic_tangent(score * inverse);
      if constexpr (!config.is_forward()) {
        gradient *= 1 - bounded * bounded;
      }
      score = problem_.soft_cap * bounded;
    });
  }

  TW_INLINE void add_alibi(Band& scores) const {
    const Matrix& slopes = problem_.alibi_slopes;
    by_rows(scores, [&](int slot) {
      const float slope =
          static_cast<const float*>(slopes.data)[slopes.offset(task_.batch, head(slot), 0, 0)];
      return [&, slot, slope](float& score, int offset) {
        const int distance = query(slot, offset) + task_.sequence.diagonal - key(slot, offset);
        score -= slope * static_cast<float>(distance < 0 ? -distance : distance);
      };
    });
  }

  // Calls change(score, element) with each score's element of a mask whose cells span 2^bits
  // places. Places outside the sequence read its edge instead; their scores are hidden or never
  // stored.
  template <class Element, class Change>
  TW_INLINE void read_mask(Band& scores, const Matrix& mask, int query_bits, int key_bits,
                           Change change) const {
    const Matrix view = transposed ? mask.transposed() : mask;
    const Sequence& sequence = task_.sequence;
    const int last_row = (transposed ? sequence.keys : sequence.queries) - 1;
    const int last_column = (transposed ? sequence.queries : sequence.keys) - 1;
    if (last_column < 0) {
      return;
    }
    by_rows(scores, [&](int slot) {
      const int row = smaller(position(slot), last_row) >> (transposed ? key_bits : query_bits);
      const auto* line =
          static_cast<const Element*>(view.data) + view.offset(task_.batch, head(slot), row, 0);
      return [&, line](float& score, int offset) {
        const int cell =
            smaller(column(offset), last_column) >> (transposed ? query_bits : key_bits);
        change(score, line[cell * view.column_stride]);
      };
    });
  }

  // For Blackwell, NVRTC would call a function through its address, with the scores in memory.
  struct HideUnless {
    TW_INLINE void operator()(float& score, uint8_t is_seen) const {
      score = is_seen != 0 ? score : -infinity();
    }
  };

  TW_INLINE void add_mask(Band& scores) const {
    if constexpr (config.mask == DType::boolean) {
      read_mask<uint8_t>(scores, problem_.mask, 0, 0, HideUnless{});
    } else {
      with_type(config.mask, [&]<class Element>(Element) {
        read_mask<Element>(scores, problem_.mask, 0, 0,
                           [](float& score, Element term) { score += widen<float>(term); });
      });
    }
  }

  // Blocks as large as the tile have been dealt with by skipping it.
  TW_INLINE void hide_blocks(Band& scores) const {
    if (1 << problem_.block_row_bits < (transposed ? config.columns : config.rows) ||
        1 << problem_.block_column_bits < (transposed ? config.rows : config.columns)) {
      read_mask<uint8_t>(scores, problem_.block_mask, problem_.block_row_bits,
                         problem_.block_column_bits, HideUnless{});
    }
  }

  const Task<config>& task_;
  const Attention& problem_;
  int row_;
  Visit visit_;
};

// The weight of a score, given a level that stands for a weight of 1. `to_log2` turns a plain
// kernel's products into powers of two, which is also the unit of its levels.
template <AttentionConfig config>
TW_INLINE float weight_of(float score, float level, float to_log2) {
  return exp2_fast(config.general ? (score - level) * log2_e : score * to_log2 - level);
}

}  // namespace tw
