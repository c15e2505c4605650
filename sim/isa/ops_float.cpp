// Floating-point arithmetic.
#include <algorithm>

#include "isa/lane_op.h"

namespace tw::sim {
namespace {

using Form = LaneOp::Form;

template <class T>
using Bits = std::conditional_t<sizeof(T) == 8, u64, u32>;

// These two ignore a NaN, and take -0 as less than 0.
template <class T>
T least(T a, T b) {
  const T tied = bit_cast<T>(bit_cast<Bits<T>>(a) | bit_cast<Bits<T>>(b));
  const T apart = a < b || std::isnan(b) ? a : b;
  return a == b ? tied : apart;
}

template <class T>
T greatest(T a, T b) {
  return -least(-a, -b);
}

// These two pass a NaN on.
template <class T>
T minimum(T a, T b) {
  return std::isunordered(a, b) ? a + b : least(a, b);
}

template <class T>
T maximum(T a, T b) {
  return -minimum(-a, -b);
}

// With inexact results rounded to odd, rounding once more to f16 is as good as rounding only once.
float to_odd(double exact) {
  const auto nearest = static_cast<float>(exact);
  const auto error = static_cast<float>(std::fabs(double{nearest}) - std::fabs(exact));
  const u32 truncated = bit_cast<u32>(nearest) - (error > 0 ? 1 : 0);
  return bit_cast<float>(truncated | (std::fabs(error) > 0 ? 1 : 0));
}

float legacy_product(float a, float b) {
  return a == 0 || b == 0 ? 0 : a * b;
}

void add_multiply_adds(LaneOps& ops, const LaneOp& fused, std::string_view type) {
  ops.add("v_fma_* v_fma_legacy_*", fused, type);
  ops.add("v_fmac_*", fused.in(Form::accumulates), type);
  ops.add("v_fmamk_*", fused.in(Form::literal_factor), type);
  ops.add("v_fmaak_*", fused.in(Form::literal_addend), type);
}

void add_unfused(LaneOps& ops, const LaneOp& unfused, std::string_view type) {
  ops.add("v_mad_*", unfused, type);
  ops.add("v_mac_*", unfused.in(Form::accumulates), type);
  ops.add("v_madmk_*", unfused.in(Form::literal_factor), type);
  ops.add("v_madak_*", unfused.in(Form::literal_addend), type);
}

// Rounding an f32 result to f16 is exact for all of these, so f16 shares them.
template <class T>
void add_arithmetic(LaneOps& ops, std::string_view type) {
  const auto add = [&](std::string_view names, const LaneOp& meaning) {
    ops.add(names, meaning, type);
    if (sizeof(T) == 4) {
      ops.add(names, meaning.halved(), "f16");
    }
  };
  add("v_add_*", op([](T a, T b) { return a + b; }));
  add("v_mul_*", op([](T a, T b) { return a * b; }));
  add("v_min_*", op([](T a, T b) { return least(a, b); }));
  add("v_max_*", op([](T a, T b) { return greatest(a, b); }));
  add("v_minimum_*", slow_op([](T a, T b) { return minimum(a, b); }));
  add("v_maximum_*", slow_op([](T a, T b) { return maximum(a, b); }));
  add("v_trunc_*", op([](T a) { return std::trunc(a); }));
  add("v_floor_*", op([](T a) { return std::floor(a); }));
  add("v_ceil_*", op([](T a) { return std::ceil(a); }));
  add("v_rndne_*", op([](T a) -> T { return sizeof(T) == 4 ? roundevenf(a) : roundeven(a); }));
  if constexpr (sizeof(T) == 4) {
    add("v_sub_*", op([](T a, T b) { return a - b; }));
    add("v_subrev_*", op([](T a, T b) { return b - a; }));
    add("v_min3_*", op([](T a, T b, T c) { return least(least(a, b), c); }));
    add("v_max3_*", op([](T a, T b, T c) { return greatest(greatest(a, b), c); }));
    add("v_minmax_*", slow_op([](T a, T b, T c) { return greatest(least(a, b), c); }));
    add("v_maxmin_*", slow_op([](T a, T b, T c) { return least(greatest(a, b), c); }));
    add("v_minimum3_*", slow_op([](T a, T b, T c) { return minimum(minimum(a, b), c); }));
    add("v_maximum3_*", slow_op([](T a, T b, T c) { return maximum(maximum(a, b), c); }));
    add("v_minimummaximum_*", slow_op([](T a, T b, T c) { return maximum(minimum(a, b), c); }));
    add("v_maximumminimum_*", slow_op([](T a, T b, T c) { return minimum(maximum(a, b), c); }));
    add("v_med3_*", slow_op([](T a, T b, T c) {
          const bool has_nan = std::isunordered(a, b) || std::isnan(c);
          return has_nan ? least(least(a, b), c) : greatest(least(a, b), least(greatest(a, b), c));
        }));
  }
}

}  // namespace

void add_float_ops(LaneOps& ops) {
  add_arithmetic<float>(ops, "f32");
  add_arithmetic<double>(ops, "f64");
  add_multiply_adds(ops, op([](float a, float b, float c) { return std::fma(a, b, c); }), "f32");
  add_multiply_adds(ops, op([](double a, double b, double c) { return std::fma(a, b, c); }), "f64");
  add_multiply_adds(
      ops, op([](float a, float b, float c) { return to_odd(double{a} * b + c); }).halved(), "f16");
  add_unfused(ops, slow_op([](float a, float b, float c) {
                const auto flush = flush_subnormal;
                return flush(flush(flush(a) * flush(b)) + flush(c));
              }),
              "f32");
  const LaneOp unfused_f16 =
      slow_op([](float a, float b, float c) { return from_f16(to_f16(a * b)) + c; }).halved();
  add_unfused(ops, unfused_f16, "f16");
  ops.add("v_mad_legacy_f16", unfused_f16);
  ops.add("v_mul_legacy_f32 v_mul_dx9_zero_f32",
          slow_op([](float a, float b) { return legacy_product(a, b); }));
  ops.add("v_mad_legacy_f32",
          slow_op([](float a, float b, float c) { return legacy_product(a, b) + c; }));
  const LaneOp fused_legacy =
      slow_op([](float a, float b, float c) { return a == 0 || b == 0 ? c : std::fma(a, b, c); });
  ops.add("v_fma_dx9_zero_f32", fused_legacy);
  ops.add("v_fmac_dx9_zero_f32", fused_legacy.in(Form::accumulates));
}

}  // namespace tw::sim
