// Reciprocals, roots, exponentials, and the steps that division and range reduction are made of.
//
// The hardware's approximations are good to about one unit in the last place. These are the host's
// results, so their last bit may differ.
#include <algorithm>
#include <numbers>

#include "isa/lane_op.h"

namespace tw::sim {
namespace {

template <class T>
using Limits = std::numeric_limits<T>;

template <class T>
int biased_exponent(T x) {
  if constexpr (sizeof(T) == 4) {
    return field(bit_cast<u32>(x), 23, 8);
  } else {
    return field(bit_cast<u64>(x), 52, 11);
  }
}

// A division scales its operands by 2 to this power where its steps would leave the normal range.
template <class T>
constexpr int division_scale = sizeof(T) == 4 ? 64 : 128;

// Scales `x`, which is one of the other two. The carry says that the quotient needs scaling back.
template <class T>
Carried<T> scale_for_division(T x, T divisor, T dividend) {
  constexpr int step = division_scale<T>;
  if (divisor == 0 || dividend == 0) {
    return {Limits<T>::quiet_NaN(), 0};
  }
  const int gap = biased_exponent(dividend) - biased_exponent(divisor);
  if (gap >= Limits<T>::max_exponent * 3 / 4) {
    return {x == divisor ? std::ldexp(x, step) : x, 1};
  }
  if (biased_exponent(divisor) == 0) {
    return {std::ldexp(x, step), 0};
  }
  const bool is_tiny_quotient = std::fabs(dividend / divisor) <= Limits<T>::min();
  if (std::fabs(divisor) > 1 / Limits<T>::min()) {
    return {is_tiny_quotient && x != divisor ? x : std::ldexp(x, -step), u32{is_tiny_quotient}};
  }
  if (is_tiny_quotient) {
    return {x == dividend ? std::ldexp(x, step) : x, 1};
  }
  return {biased_exponent(dividend) <= Limits<T>::digits ? std::ldexp(x, step) : x, 0};
}

// a * b + c, scaled back before it is rounded.
template <class T>
T finish_division(T a, T b, T c, Flag is_scaled) {
  if (is_scaled == Flag{}) {
    return std::fma(a, b, c);
  }
  using Wide = std::conditional_t<sizeof(T) == 4, double, long double>;
  const int step = std::fabs(c) >= 2 ? division_scale<T> : -division_scale<T>;
  return static_cast<T>(std::ldexp(std::fma(Wide{a}, Wide{b}, Wide{c}), step));
}

template <class T>
T fix_quotient(T quotient, T divisor, T dividend) {
  const T exact = dividend / divisor;
  const bool is_special = exact == 0 || !std::isfinite(exact);
  return is_special ? exact : std::copysign(quotient, exact);
}

// 53 bits of 2 / pi: segment 0 holds the first that matter for the sine of `x`.
double two_over_pi_segment(double x, u32 segment) {
  static constexpr std::array<u64, 19> fraction = {
      0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
      0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484,
      0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f,
      0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d, 0x7527bac7ebe5f17b,
      0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b0000};
  const int exponent = biased_exponent(x);
  const int first = 53 * static_cast<int>(segment % 32) + std::max(exponent - 1077, 0);
  const auto word = [](size_t index) { return index < fraction.size() ? fraction[index] : 0; };
  const u64 bits = word(first / 64) << first % 64 | word(first / 64 + 1) >> 1 >> (63 - first % 64);
  return std::ldexp(static_cast<double>(bits >> 11), (exponent >= 1968 ? 128 : 0) - 53 - first);
}

// The sine of whole turns.
float sine(double turns) {
  const double rest = std::remainder(turns, 1.0);
  const double folded = std::fabs(rest) > 0.25 ? std::copysign(0.5, rest) - rest : rest;
  return static_cast<float>(std::sin(2 * std::numbers::pi * folded));
}

// Any exponent past this takes every f32 to 0 or to infinity.
constexpr i32 widest_power = 400;

double power_of_two(i32 exponent) {
  return bit_cast<double>(
      u64{static_cast<u32>(std::clamp(exponent, -widest_power, widest_power) + 1023)} << 52);
}

// Softmax spends its time here, and the C library's does not vectorize.
float exponential(float x) {
  const float limited = std::fabs(x) > 200 ? std::copysign(200.0F, x) : x;
  const float whole = std::floor(std::isnan(x) ? 0 : limited + 0.5F);
  const double rest = (double{limited} - whole) * std::numbers::ln2;
  double series = 1;
#pragma GCC unroll 10
  for (int term = 10; term > 0; --term) {
    series = 1 + series * (rest * (1.0 / term));
  }
  return static_cast<float>(series * power_of_two(static_cast<i32>(whole)));
}

// The f32 forms flush subnormals in any mode. No f16 is a subnormal f32, so f16 shares them.
template <class Function>
void add_approximation(LaneOps& ops, std::string_view names, Function /*function*/) {
  const LaneOp meaning =
      op([](float a) { return flush_subnormal(Function{}(flush_subnormal(a))); });
  ops.add(names, meaning, "f32");
  ops.add(names, meaning.halved(), "f16");
}

template <class T>
void add_parts(LaneOps& ops, std::string_view type) {
  const auto add = [&](std::string_view names, const LaneOp& meaning) {
    ops.add(names, meaning, type);
    if (sizeof(T) == 4) {
      ops.add(replaced(names, "i32", "i16"), meaning.halved(), "f16");
    }
  };
  add("v_ldexp_*", op([](T a, i32 b) -> T {
        const bool is_in_reach = sizeof(T) == 4 || (b >= -widest_power && b <= widest_power);
        return is_in_reach ? a * power_of_two(b) : std::ldexp(a, b);
      }));
  add("v_frexp_mant_*", slow_op([](T a) {
        int exponent = 0;
        return std::frexp(a, &exponent);
      }));
  add("v_frexp_exp_i32_*",
      slow_op([](T a) { return a == 0 || !std::isfinite(a) ? 0 : std::ilogb(a) + 1; }));
  add("v_div_fixup_* v_div_fixup_legacy_*",
      slow_op([](T a, T b, T c) { return fix_quotient(a, b, c); }));
  ops.add("v_div_scale_*", slow_op([](T a, T b, T c) { return scale_for_division(a, b, c); }),
          type);
  ops.add("v_div_fmas_*", op([](T a, T b, T c, Flag d) { return finish_division(a, b, c, d); }),
          type);
  ops.add("v_fract_*",
          slow_op([](T a) { return std::min(a - std::floor(a), 1 - Limits<T>::epsilon() / 2); }),
          type);
}

}  // namespace

void add_function_ops(LaneOps& ops) {
  add_approximation(ops, "v_rcp_* v_rcp_iflag_*", [](float a) { return 1 / a; });
  add_approximation(ops, "v_sqrt_*", [](float a) { return std::sqrt(a); });
  add_approximation(ops, "v_rsq_*", [](double a) -> float { return 1 / std::sqrt(a); });
  add_approximation(ops, "v_exp_* v_exp_legacy_*", [](float a) { return exponential(a); });
  add_approximation(ops, "v_log_* v_log_legacy_*", [](float a) { return std::log2(a); });
  add_approximation(ops, "v_sin_*", [](float a) { return sine(a); });
  add_approximation(ops, "v_cos_*", [](float a) { return sine(0.25 - std::remainder(a, 1.0F)); });
  ops.add("v_rcp_f64", slow_op([](double a) { return 1 / a; }));
  ops.add("v_sqrt_f64", slow_op([](double a) { return std::sqrt(a); }));
  ops.add("v_rsq_f64", slow_op([](double a) { return 1 / std::sqrt(a); }));
  ops.add("v_trig_preop_f64", slow_op([](double a, u32 b) { return two_over_pi_segment(a, b); }));
  ops.add("v_fract_f16",
          slow_op([](float a) { return std::min(a - std::floor(a), 1 - 0x1p-11F); }).halved());
  add_parts<float>(ops, "f32");
  add_parts<double>(ops, "f64");
}

}  // namespace tw::sim
