// Every step that can lie between a matmul's sums and its output, for the host and the GPUs:
//
//   x = alpha * sum * row_scale * column_scale * scale + beta * scale_c * c + bias
//   y = curve(x), and pre_activation = x; or for a gradient, y = x * slope(pre_activation)
//   amax = the largest |y|
//   out = round(y * scale_out)
#pragma once

#include "common/curves.h"
#include "common/matrix_run.h"

namespace tw {

// Rounds away from zero with a probability of how far a value is on its way there.
struct StochasticRounding {
  static constexpr int listed_shift = 40;  // matrices in a list count as 2^40 elements apart

  const int64_t* seed = nullptr;  // null: round to nearest
  int64_t first_key = 0;          // an output's random bits follow from this plus its offset
  int fraction_bits = 0;          // of the output's type
  int least_exponent = 0;         // of the gaps between its values

  static TW_INLINE uint64_t mix(uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;  // as SplitMix64 does
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
  }

  // One of the two values of the output's type that lie around `value`.
  [[nodiscard]] TW_INLINE float round(float value, uint32_t random) const {
    const auto bits = bit_cast<uint32_t>(value);
    const int exponent = larger<int>(bits >> 23 & 0xff, 1) - 127;
    if (exponent < least_exponent) {
      const auto gap = bit_cast<float>((bits & 1U << 31) | (127 + least_exponent) << 23);
      return value / gap * 0x1p32F > static_cast<float>(random) ? gap : 0 * gap;
    }
    const int dropped = 23 - smaller(fraction_bits, exponent - least_exponent);
    const uint32_t mask = (1U << dropped) - 1;
    return exponent == 128 ? value : bit_cast<float>((bits + (random & mask)) & ~mask);
  }
};

// What the whole epilogue has besides an Epilogue, whose activation it ignores. Null means absent.
struct RareSteps {
  Matrix row_scale;     // constant along each row
  Matrix column_scale;  // constant down each column
  Matrix scale;
  Matrix pre_activation;
  const float* scale_c = nullptr;
  const float* scale_out = nullptr;
  float* amax = nullptr;  // holds 0, or the result of the batch's earlier matrices
  StochasticRounding rounding;
  Curve curve;
  bool is_gradient = false;
  bool c_is_indirect = false;  // see listed_member
  bool out_is_indirect = false;

  [[nodiscard]] TW_INLINE RareSteps transposed() const {
    RareSteps steps = *this;
    steps.row_scale = column_scale.transposed();
    steps.column_scale = row_scale.transposed();
    steps.scale = scale.transposed();
    steps.pre_activation = pre_activation.transposed();
    return steps;
  }
};

// The whole epilogue for one run of outputs. A kernel for f64 has no need of smooth curves.
template <class Real, int length, bool may_be_smooth = true>
class WholeEpilogue {
 public:
  TW_INLINE WholeEpilogue(const Epilogue& epilogue, const RareSteps& rare, const MatrixRun& run)
      : epilogue_(epilogue), rare_(rare), run_(run) {}

  // Turns sums into what is to be stored in out(). Returns the bits of their amax, which order as
  // the numbers do, with NaN above all.
  TW_INLINE uint32_t finish(Real (&values)[length]) const {
    each([&, alpha = static_cast<Real>(epilogue_.alpha)](int index) { values[index] *= alpha; });
    multiply_by_scales(values);
    add_terms(values);
    activate(values);
    uint32_t amax = 0;
    if (rare_.amax != nullptr) {
      for_first<length>(run_.count, [&](int index) {
        amax = larger(amax, bit_cast<uint32_t>(static_cast<float>(values[index])) & 0x7fffffffU);
      });
    }
    if (rare_.scale_out != nullptr) {
      each([&, scale = *rare_.scale_out](int index) { values[index] *= scale; });
    }
    if constexpr (same_type<Real, float>) {
      if (rare_.rounding.seed != nullptr) {
        round_stochastically(values);
      }
    }
    return amax;
  }

  [[nodiscard]] TW_INLINE Matrix out() const {
    return rare_.out_is_indirect ? listed_member(epilogue_.out, run_.inner) : epilogue_.out;
  }

 private:
  template <class Body>
  TW_INLINE void each(Body body) const {
    for_at_least<length>(run_.count, body);
  }

  // The loops over matrices keep a GPU's code to one copy of the loads.
  TW_INLINE void multiply_by_scales(Real (&values)[length]) const {
    Matrix factor = rare_.row_scale;
#pragma unroll 1
    for (int turn = 0; turn < 3; ++turn) {
      if (factor.data != nullptr) {
        Real loaded[length];
        run_.load(factor, loaded);
        each([&](int index) { values[index] *= loaded[index]; });
      }
      factor = choose(turn == 0, rare_.column_scale, rare_.scale);
    }
  }

  TW_INLINE void add_terms(Real (&values)[length]) const {
    Matrix term = rare_.c_is_indirect ? listed_member(epilogue_.c, run_.inner) : epilogue_.c;
    Real weight =
        static_cast<Real>(epilogue_.beta) * (rare_.scale_c == nullptr ? 1 : *rare_.scale_c);
#pragma unroll 1
    for (int turn = 0; turn < 2; ++turn) {
      if (term.data != nullptr) {
        Real loaded[length];
        run_.load(term, loaded);
        each([&](int index) { values[index] += weight * loaded[index]; });
      }
      term = epilogue_.bias;
      weight = 1;
    }
  }

  TW_INLINE void activate(Real (&values)[length]) const {
    if (rare_.is_gradient) {
      Real inputs[length];
      run_.load(rare_.pre_activation, inputs);
      with_slope<Real, may_be_smooth>(rare_.curve, [&](auto slope) {
        each([&](int index) { values[index] *= slope(inputs[index]); });
      });
      return;
    }
    if (rare_.pre_activation.data != nullptr) {
      run_.store(rare_.pre_activation, values);
    }
    with_curve<Real, may_be_smooth>(rare_.curve, [&](auto curve) {
      each([&](int index) { values[index] = curve(values[index]); });
    });
  }

  TW_INLINE void round_stochastically(float (&values)[length]) const {
    const StochasticRounding& rounding = rare_.rounding;
    const int64_t member =
        rare_.out_is_indirect ? run_.inner << StochasticRounding::listed_shift : 0;
    const uint64_t first = StochasticRounding::mix(*rounding.seed + 1) + rounding.first_key +
                           member + run_.start(epilogue_.out);
    each([&, step = run_.step(epilogue_.out)](int index) {
      const uint64_t random = StochasticRounding::mix(first + index * step);
      values[index] = rounding.round(values[index], static_cast<uint32_t>(random));
    });
  }

  const Epilogue& epilogue_;
  const RareSteps& rare_;
  const MatrixRun run_;
};

}  // namespace tw
