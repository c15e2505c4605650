// Prepares a row of x for a linear layer: the norm, and rounding to 8-bit spans.
#pragma once

#include "cpu/simd/byte_steps.h"
#include "cpu/simd/epilogue.h"

#include "cpu/linear/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

inline constexpr int span_vectors = span_size / lanes;

// The mean of (value - centre)^power over the first `count` values of whole spans.
template <int power>
HWY_INLINE float mean_about(float centre, const float* values, int64_t count) {
  // A short chain of additions keeps the error down, and one in f64 joins the chains.
  constexpr int64_t chain = 64 * lanes;
  const Tag<float> tag;
  double total = 0;
  for (int64_t first = 0; first < count; first += chain) {
    Floats sums = 0.0F;
    for (int64_t index = first; index < smaller(count, first + chain); index += lanes) {
      const Floats term =
          hn::IfThenElseZero(hn::FirstN(tag, smaller<int64_t>(count - index, lanes)),
                             (Floats(hn::LoadU(tag, values + index)) - centre).vector);
      sums = sums + (power == 1 ? term : term * term);
    }
    total += hn::GetLane(hn::SumOfLanes(tag, sums.vector));
  }
  return static_cast<float>(total / static_cast<double>(count));
}

HWY_INLINE Floats load_floats(const float* from, int64_t count) {
  return widen_bits<float, lanes>(load_bits<lanes>(from, 1, count));
}

inline void normalize_x(const LinearInput& given, int64_t row, int64_t k, float* to) {
  const Tag<float> tag;
  const LinearInput input = given;  // a local, which the stores cannot be taken to change
  for (int64_t column = 0; column < k; column += lanes) {
    if (input.norm_weight != nullptr) {
      prefetch_line(input.norm_weight + column);  // a token's weights push it out of the cache
    }
    hn::StoreU(Output<float>::load(input.x, row, column, k - column), tag, to + column);
  }
  if (input.norm != Norm::none) {
    const float mean = input.norm == Norm::layer ? mean_about<1>(0, to, k) : 0;
    const float factor = 1 / std::sqrt(mean_about<2>(mean, to, k) + input.epsilon);
    for (int64_t column = 0; column < k; column += lanes) {
      Floats values = (Floats(hn::LoadU(tag, to + column)) - mean) * factor;
      if (input.norm_weight != nullptr) {
        values = values * load_floats(input.norm_weight + column, k - column);
      }
      if (input.norm_bias != nullptr) {
        values = values + load_floats(input.norm_bias + column, k - column);
      }
      hn::StoreU(values.vector, tag, to + column);
    }
  }
  std::fill(to + k, to + round_up(k, span_size), 0.0F);
}

// Compared as integers, NaN is the largest magnitude of all. So it reaches the scale and the sums.
HWY_INLINE float largest_magnitude(const float* span) {
  const Tag<int32_t> tag;
  Ints largest = hn::Zero(tag);
  TW_UNROLL
  for (int index = 0; index < span_vectors; ++index) {
    const auto magnitudes = hn::Abs(hn::LoadU(Tag<float>(), span + index * lanes));
    largest = hn::Max(largest, hn::BitCast(tag, magnitudes));
  }
  return bit_cast<float>(hn::GetLane(hn::MaxOfLanes(tag, largest)));
}

// For weights in groups of `size`, whose levels are stored plus `zero`.
template <int size, int zero, bool has_offsets>
void round_spans(const float* row, int64_t spans, RoundedSpan* to) {
  constexpr float least = 0x1p-119F;  // below this, a scale or its inverse is out of range
  const Tag<int32_t> tag;
  // A pass of its own halves the chains of dependent instructions, so more spans overlap.
  for (int64_t index = 0; index < spans; ++index) {
    to[index].scale = largest_magnitude(row + index * span_size);
  }
  for (RoundedSpan& span : std::span(to, spans)) {
    const float largest = span.scale;
    const float inverse = largest < least ? 0 : 127 / largest;
    span.scale = largest < least ? 0 : largest * (1.0F / 127);
    auto* bytes = reinterpret_cast<int8_t*>(span.levels.data());
    TW_UNROLL
    for (int group = 0; group < span_size / size; ++group) {
      Ints sums = hn::Zero(tag);
      TW_UNROLL
      for (int index = 0; index < size; index += lanes, row += lanes, bytes += lanes) {
        const Ints levels = hn::NearestInt((Floats(hn::LoadU(Tag<float>(), row)) * inverse).vector);
        hn::StoreU(hn::DemoteTo(Tag<int8_t>(), levels), Tag<int8_t>(), bytes);
        sums = hn::Add(sums, levels);
      }
      const int32_t sum = hn::GetLane(hn::SumOfLanes(tag, sums));
      span.corrections[group] = has_offsets ? bit_cast<Word>(span.scale * static_cast<float>(sum))
                                            : -Word{zero} * static_cast<Word>(sum);
    }
  }
}

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
