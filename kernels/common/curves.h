// All of matmul's activations and their slopes, as a few families of curves with arguments.
#pragma once

#include "common/activations.h"
#include "common/formats.h"

namespace tw {

struct Curve {
  enum class Family : int32_t {
    none,
    ramp,     // x, or p * x if x is negative
    clamp,    // x, but from p to q
    clipped,  // 0 up to p; then x, but at most q
    // These are worked in f32 only.
    gate,  // q * x * sigmoid(p * x + r * x^3)
    gelu,
    sigmoid,
    tanh,  // q * tanh(p * x)
  };

  Family family = Family::none;
  float r = 0;
  double p = 0;
  double q = 0;

  [[nodiscard]] TW_INLINE bool is_piecewise_linear() const { return family < Family::gate; }
};

// Near 0 the sigmoid's form would cancel, so Taylor's series takes over.
TW_INLINE float tanh_of(float x) {
  const float square = x * x;
  float series = 62.0F / 2835;
  series = series * square - 17.0F / 315;
  series = series * square + 2.0F / 15;
  series = series * square - 1.0F / 3;
  return square < 0.0625F ? x + x * square * series : 2 * sigmoid(2 * x) - 1;
}

// sigmoid(x) * (1 - sigmoid(x)), from the side on which nothing cancels.
TW_INLINE float sigmoid_slope(float x) {
  const float lower = sigmoid(x < 0 ? x : -x);
  return lower * (1 - lower);
}

TW_INLINE float gelu_slope(float x) {
  constexpr float density_at_zero = 0.398942280F;
  return normal_below(x) + x * density_at_zero * exp2_fast(-0.5F * log2_e * x * x);
}

template <class Use>
TW_INLINE void with_smooth_curve(const Curve& curve, Use use) {
  using Family = Curve::Family;
  const auto p = static_cast<float>(curve.p);
  const auto q = static_cast<float>(curve.q);
  const float r = curve.r;
  if (curve.family == Family::gate && curve.r == 0) {
    use([=](float x) { return q * x * sigmoid(p * x); });
  } else if (curve.family == Family::gate) {
    use([=](float x) { return q * x * sigmoid(x * (p + r * x * x)); });
  } else if (curve.family == Family::gelu) {
    use([](float x) { return gelu(x); });
  } else if (curve.family == Family::sigmoid) {
    use([](float x) { return sigmoid(x); });
  } else if (curve.family == Family::tanh) {
    use([=](float x) { return q * tanh_of(p * x); });
  }
}

template <class Use>
TW_INLINE void with_smooth_slope(const Curve& curve, Use use) {
  using Family = Curve::Family;
  const auto p = static_cast<float>(curve.p);
  const auto q = static_cast<float>(curve.q);
  const float r = curve.r;
  if (curve.family == Family::gate) {
    use([=](float x) {
      const float inner = x * (p + r * x * x);
      const float bend = sigmoid_slope(inner);  // is 0 long before its factor overflows
      return q * (sigmoid(inner) + (bend == 0 ? 0 : x * bend * (p + 3 * r * x * x)));
    });
  } else if (curve.family == Family::gelu) {
    use([](float x) { return gelu_slope(x); });
  } else if (curve.family == Family::sigmoid) {
    use([](float x) { return sigmoid_slope(x); });
  } else if (curve.family == Family::tanh) {
    use([=](float x) { return 4 * p * q * sigmoid_slope(2 * p * x); });
  }
}

// Calls use(function) with the curve as a function of one Real. NaN stays NaN. The smooth ones take
// and give f32, and have code only if `may_be_smooth`.
template <class Real, bool may_be_smooth, class Use>
TW_INLINE void with_curve(const Curve& curve, Use use) {
  using Family = Curve::Family;
  const auto p = static_cast<Real>(curve.p);
  const auto q = static_cast<Real>(curve.q);
  if (curve.family == Family::ramp) {
    use([=](Real x) { return x < 0 ? p * x : x; });
  } else if (curve.family == Family::clamp) {
    use([=](Real x) { return x < p ? p : (x > q ? q : x); });
  } else if (curve.family == Family::clipped) {
    use([=](Real x) { return x <= p ? 0 : (x > q ? q : x); });
  } else if constexpr (may_be_smooth) {
    with_smooth_curve(curve, use);
  }
}

// The same for its slope. At a corner that is the slope on the left; at a clamp's, it is 0.
template <class Real, bool may_be_smooth, class Use>
TW_INLINE void with_slope(const Curve& curve, Use use) {
  using Family = Curve::Family;
  const auto p = static_cast<Real>(curve.p);
  const auto q = static_cast<Real>(curve.q);
  if (curve.family == Family::ramp) {
    use([=](Real x) { return x > 0 ? 1 : p; });
  } else if (curve.family == Family::clamp || curve.family == Family::clipped) {
    use([=](Real x) { return x > p && x < q ? Real{1} : Real{0}; });
  } else if constexpr (may_be_smooth) {
    with_smooth_slope(curve, use);
  }
}

}  // namespace tw
