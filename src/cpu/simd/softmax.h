// Attention's running softmax. `Lane` is what a port multiplies: float, or BF16 in pairs.
#pragma once

#include "cpu/simd/scores.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

using KeyFloats = std::array<float, block_keys>;

// Replaces each x, which is not above 0, with exp(scale * x), and keeps NaN.
//
// This is a third of attention's time, so it is a leaner exp2_fast: it has no overflow to catch,
// and a minimax polynomial within 1e-7. The vectors go in step, as one alone is a chain of waits.
template <size_t count>
HWY_INLINE void decay_each(std::array<Vec<float>, count>& x, float scale) {
  constexpr std::array coefficients = {0.00132647273F, 0.00967151299F, 0.0555073358F,
                                       0.240222424F,   0.693147004F,   1.0F};
  constexpr float rounder = 0x1.8p23F + 127;
  const float factor = scale * log2_e;
  std::array<Vec<float>, count> shifted;
  std::array<Vec<float>, count> fraction;
  std::array<Vec<float>, count> series;
  TW_UNROLL
  for (size_t index = 0; index < count; ++index) {
    shifted[index] = (Floats(x[index]) * factor + rounder).vector;
    fraction[index] = (Floats(x[index]) * factor + (rounder - Floats(shifted[index]))).vector;
    series[index] = Floats(coefficients[0]).vector;
  }
  TW_UNROLL
  for (size_t term = 1; term < coefficients.size(); ++term) {
    TW_UNROLL
    for (size_t index = 0; index < count; ++index) {
      series[index] = hn::MulAdd(series[index], fraction[index], Floats(coefficients[term]).vector);
    }
  }
  TW_UNROLL
  for (size_t index = 0; index < count; ++index) {
    const auto power = hn::ShiftLeft<23>(hn::BitCast(Tag<Word>(), shifted[index]));
    x[index] = hn::IfThenZeroElse(Floats(shifted[index]) < rounder - 125,
                                  hn::Mul(series[index], hn::BitCast(Tag<float>(), power)));
  }
}

HWY_INLINE Floats decay(Floats x, float scale) {
  std::array one = {x.vector};
  decay_each(one, scale);
  return one[0];
}

// Leaves the nearest bf16 in the high half of each word. Ties go away from zero, which saves four
// instructions, and they are too rare among products of an exponential to bias a sum.
HWY_INLINE Vec<Word> round_to_high_half(Floats values) {
  return hn::Add(hn::BitCast(Tag<Word>(), values.vector), hn::Set(Tag<Word>(), 0x8000));
}

// Stores as a row of Lanes, which may take the place of the row of floats that it comes from.
template <class Lane>
HWY_INLINE void store_along(Floats values, float* row, int column) {
  if constexpr (same_type<Lane, float>) {
    store_floats(values, row + column);
  } else {
    const Tag<uint16_t> tag;
    hn::StoreU(hn::TruncateTo(tag, hn::ShiftRight<16>(round_to_high_half(values))), tag,
               reinterpret_cast<uint16_t*>(row) + column);
  }
}

HWY_INLINE float find_peak(const float* row, int columns, float earlier) {
  Vec<float> even = Floats(earlier).vector;
  Vec<float> odd = even;
  int column = 0;
  for (; column + lanes < columns; column += 2 * lanes) {
    even = hn::Max(even, load_floats(row + column).vector);
    odd = hn::Max(odd, load_floats(row + column + lanes).vector);
  }
  if (column < columns) {
    even = hn::Max(even, load_floats(row + column).vector);
  }
  return hn::GetLane(hn::MaxOfLanes(Tag<float>(), hn::Max(even, odd)));
}

// Returns the total of these vectors of weights before dropout, whose `factors` may be null.
template <class Lane, int count>
HWY_INLINE Floats weigh_vectors(float* row, int column, float peak, float scale,
                                const float* factors) {
  std::array<Vec<float>, count> weights;
  TW_UNROLL
  for (int index = 0; index < count; ++index) {
    weights[index] = (load_floats(row + column + index * lanes) - peak).vector;
  }
  decay_each(weights, scale);
  Floats total = weights[0];
  TW_UNROLL
  for (int index = 1; index < count; ++index) {
    total = total + weights[index];
  }
  TW_UNROLL
  for (int index = 0; factors != nullptr && index < count; ++index) {
    weights[index] = (weights[index] * load_floats(factors + column + index * lanes)).vector;
  }
  TW_UNROLL
  for (int index = 0; index < count; ++index) {
    store_along<Lane>(weights[index], row, column + index * lanes);
  }
  return total;
}

template <class Lane>
HWY_INLINE Floats weigh_row(float* row, int columns, float peak, float scale,
                            const float* factors) {
  constexpr int ways = 4;
  Floats total = 0.0F;
  int column = 0;
  for (; column + (ways - 1) * lanes < columns; column += ways * lanes) {
    total = total + weigh_vectors<Lane, ways>(row, column, peak, scale, factors);
  }
  for (; column < columns; column += lanes) {
    total = total + weigh_vectors<Lane, 1>(row, column, peak, scale, factors);
  }
  return total;
}

// Brings a row's softmax to a new peak, and adds a total that was weighed against it.
HWY_INLINE void raise_peak(const RunningSoftmax& row, float peak, float scale, int value_size,
                           Floats added) {
  Floats total = load_floats(floats_at(row.totals, 0));
  if (*row.peaks != -infinity) {
    const Floats correction = decay(*row.peaks - peak, scale);
    float* const sums = floats_at(row.sums, 0);
    for (int column = 0; column < value_size; column += lanes) {
      store_floats(load_floats(sums + column) * correction, sums + column);
    }
    total = total * correction;
  }
  store_floats(total + added, floats_at(row.totals, 0));
  *row.peaks = peak;
}

// All peaks are found first, so that no row waits for its own.
template <class Lane>
void weigh(const Scores& scores, const RunningSoftmax& running) {
  const RunningSoftmax softmax = running;  // locals, which the stores cannot be taken to change
  const Words words = scores.words;
  const int rows = scores.strip.rows();
  const int columns = scores.runs.columns();
  const int value_size = scores.problem.value_size;
  const float scale = deferred_scale(scores.problem);
  const bool needs_finish = !is_finished(scores);
  std::array<float, most_strip_rows> peaks;
  for (int row = 0; row < rows; ++row) {
    if (needs_finish) {
      ScoreRow(scores, row).finish(nullptr);
    }
    peaks[row] = find_peak(floats_at(words, row), columns, softmax.peaks[row]);
  }

  KeyFloats dropout;
  float* const factors = scores.problem.dropout > 0 ? dropout.data() : nullptr;
  for (int row = 0; row < rows; ++row) {
    if (factors != nullptr) {
      ScoreRow(scores, row).draw_dropout(factors);
    }
    const float base = peaks[row] == -infinity ? 0 : peaks[row];
    const Floats total = weigh_row<Lane>(floats_at(words, row), columns, base, scale, factors);
    raise_peak(softmax.from(row), peaks[row], scale, value_size, total);
  }
}

inline void normalize(const RunningSoftmax& running, int rows, int value_size) {
  const RunningSoftmax softmax = running;
  for (int row = 0; row < rows; ++row) {
    float* const totals = floats_at(softmax.totals, row);
    const Floats total = hn::SumOfLanes(Tag<float>(), load_floats(totals).vector);
    const FloatMask sees_nothing = hn::Eq(total.vector, hn::Zero(Tag<float>()));
    const Floats share = reciprocal_fast(total);
    float* const sums = floats_at(softmax.sums, row);
    for (int column = 0; column < value_size; column += lanes) {
      store_floats(choose(sees_nothing, 0.0F, load_floats(sums + column) * share), sums + column);
    }
    store_floats(total, totals);
  }
}

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
