// Integer arithmetic.
#include <algorithm>

#include "isa/lane_op.h"

namespace tw::sim {
namespace {

template <class T>
T clamp_to(i64 value) {
  return std::clamp<i64>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
}

i64 signed_24(u32 a) {
  return signed_field(a, 0, 24);
}

i64 unsigned_24(u32 a) {
  return a & 0xffffff;
}

Carried<u32> add(u32 a, u32 b, Flag carry) {
  const u32 sum = a + b + static_cast<u32>(carry);
  return {sum, ((a & b) | ((a | b) & ~sum)) >> 31};
}

Carried<u32> subtract(u32 a, u32 b, Flag borrow) {
  const Carried<u32> sum = add(a, ~b, Flag{static_cast<u32>(borrow) ^ 1});
  return {sum.value, sum.carry ^ 1};
}

void add_sums(LaneOps& ops) {
  const LaneOp plus = op([](u32 a, u32 b) { return a + b; });
  const LaneOp minus = op([](u32 a, u32 b) { return a - b; });
  const auto add_both_sizes = [&](std::string_view name, const LaneOp& meaning) {
    ops.add(name, meaning, "32");
    ops.add(name, meaning.halved(), "16");
  };
  const auto as_signed = [](const LaneOp& meaning) {
    return meaning.giving(Type::i32).taking({Type::i32, Type::i32});
  };
  add_both_sizes("v_add_u*",
                 plus.clamped_by(slow_op([](u32 a, u32 b) { return a + std::min(b, ~a); })));
  add_both_sizes("v_sub_u*",
                 minus.clamped_by(slow_op([](u32 a, u32 b) { return a - std::min(a, b); })));
  add_both_sizes("v_subrev_u*",
                 op([](u32 a, u32 b) {
                   return b - a;
                 }).clamped_by(slow_op([](u32 a, u32 b) { return b - std::min(a, b); })));
  add_both_sizes("v_add_i*", as_signed(plus).clamped_by(
                                 slow_op([](i32 a, i32 b) { return clamp_to<i32>(i64{a} + b); })));
  add_both_sizes("v_sub_i*", as_signed(minus).clamped_by(
                                 slow_op([](i32 a, i32 b) { return clamp_to<i32>(i64{a} - b); })));
  ops.add("v_add_co_u32", op([](u32 a, u32 b) { return add(a, b, {}); }));
  ops.add("v_sub_co_u32", op([](u32 a, u32 b) { return subtract(a, b, {}); }));
  ops.add("v_subrev_co_u32", op([](u32 a, u32 b) { return subtract(b, a, {}); }));
  ops.add("v_addc_co_u32 v_add_co_ci_u32", op([](u32 a, u32 b, Flag c) { return add(a, b, c); }));
  ops.add("v_subb_co_u32 v_sub_co_ci_u32",
          op([](u32 a, u32 b, Flag c) { return subtract(a, b, c); }));
  ops.add("v_subbrev_co_u32 v_subrev_co_ci_u32",
          op([](u32 a, u32 b, Flag c) { return subtract(b, a, c); }));
  ops.add("v_add3_u32", op([](u32 a, u32 b, u32 c) { return a + b + c; }));
  ops.add("v_xad_u32", op([](u32 a, u32 b, u32 c) { return (a ^ b) + c; }));
  ops.add("v_add_lshl_u32", op([](u32 a, u32 b, u32 c) { return (a + b) << c % 32; }));
  ops.add("v_lshl_add_u32", op([](u32 a, u32 b, u32 c) { return (a << b % 32) + c; }));
  ops.add("v_lshl_add_u64", op([](u64 a, u32 b, u64 c) { return (a << u64{b % 8}) + c; }));
}

void add_products(LaneOps& ops) {
  const LaneOp times = op([](u32 a, u32 b) { return a * b; });
  ops.add("v_mul_lo_u32", times);
  ops.add("v_mul_lo_u16", times.halved());
  ops.add("v_mul_hi_u32", op([](u32 a, u32 b) -> u32 { return u64{a} * b >> 32; }));
  ops.add("v_mul_hi_i32", op([](i32 a, i32 b) -> i32 { return i64{a} * b >> 32; }));
  ops.add("v_mul_u32_u24", op([](u32 a, u32 b) -> u32 { return unsigned_24(a) * unsigned_24(b); }));
  ops.add("v_mul_i32_i24", op([](u32 a, u32 b) -> i32 { return signed_24(a) * signed_24(b); }));
  ops.add("v_mul_hi_u32_u24",
          slow_op([](u32 a, u32 b) -> u32 { return unsigned_24(a) * unsigned_24(b) >> 32; }));
  ops.add("v_mul_hi_i32_i24",
          slow_op([](u32 a, u32 b) -> i32 { return signed_24(a) * signed_24(b) >> 32; }));

  static constexpr auto unsigned_sum = [](u32 a, u32 b, u32 c) {
    return unsigned_24(a) * unsigned_24(b) + c;
  };
  static constexpr auto signed_sum = [](i32 a, i32 b, i32 c) {
    return signed_24(a) * signed_24(b) + c;
  };
  const LaneOp unsigned_mad = op([](u32 a, u32 b, u32 c) -> u32 {
                                return unsigned_sum(a, b, c);
                              }).clamped_by(slow_op([](u32 a, u32 b, u32 c) {
    return clamp_to<u32>(unsigned_sum(a, b, c));
  }));
  const LaneOp signed_mad = op([](i32 a, i32 b, i32 c) -> i32 {
                              return signed_sum(a, b, c);
                            }).clamped_by(slow_op([](i32 a, i32 b, i32 c) {
    return clamp_to<i32>(signed_sum(a, b, c));
  }));
  ops.add("v_mad_u32_u24", unsigned_mad);
  ops.add("v_mad_i32_i24", signed_mad);
  ops.add("v_mad_u32_u16", unsigned_mad.taking({Type::u16, Type::u16}));
  ops.add("v_mad_i32_i16", signed_mad.taking({Type::i16, Type::i16}));
  ops.add("v_mad_u16 v_mad_legacy_u16", unsigned_mad.halved());
  ops.add("v_mad_i16 v_mad_legacy_i16", signed_mad.halved());
  ops.add("v_mad_u64_u32 v_mad_co_u64_u32", op([](u32 a, u32 b, u64 c) {
            const u64 product = u64{a} * b;
            const u64 sum = product + c;
            return Carried<u64>{sum, field((product & c) | ((product | c) & ~sum), 63, 1)};
          }));
  // The carry is bit 64 of the signed sum.
  ops.add("v_mad_i64_i32 v_mad_co_i64_i32", op([](i32 a, i32 b, i64 c) {
            const u64 product = i64{a} * b;
            const u64 sum = product + c;
            return Carried<u64>{sum, field((product & c) | ((product ^ c) & sum), 63, 1)};
          }));
}

template <class T>
void add_extremes(LaneOps& ops, std::string_view type, std::string_view half_type) {
  using std::max;
  using std::min;
  const auto add_both_sizes = [&](std::string_view name, const LaneOp& meaning) {
    ops.add(name, meaning, type);
    ops.add(name, meaning.halved(), half_type);
  };
  add_both_sizes("v_min_*", op([](T a, T b) { return min(a, b); }));
  add_both_sizes("v_max_*", op([](T a, T b) { return max(a, b); }));
  add_both_sizes("v_min3_*", slow_op([](T a, T b, T c) { return min(min(a, b), c); }));
  add_both_sizes("v_max3_*", slow_op([](T a, T b, T c) { return max(max(a, b), c); }));
  add_both_sizes("v_minmax_*", slow_op([](T a, T b, T c) { return max(min(a, b), c); }));
  add_both_sizes("v_maxmin_*", slow_op([](T a, T b, T c) { return min(max(a, b), c); }));
  add_both_sizes("v_med3_*",
                 slow_op([](T a, T b, T c) { return max(min(a, b), min(max(a, b), c)); }));
}

// The sum of the absolute differences of the fields of a and b.
u32 differences(u32 a, u32 b, int width, bool skips_zeros = false) {
  u32 sum = 0;
  for (int first = 0; first < 32; first += width) {
    const u32 x = field(a, first, width);
    const u32 y = field(b, first, width);
    sum += skips_zeros && y == 0 ? 0 : std::max(x, y) - std::min(x, y);
  }
  return sum;
}

void add_pixel_ops(LaneOps& ops) {
  ops.add("v_sad_u8", slow_op([](u32 a, u32 b, u32 c) { return differences(a, b, 8) + c; }));
  ops.add("v_sad_u16", slow_op([](u32 a, u32 b, u32 c) { return differences(a, b, 16) + c; }));
  ops.add("v_sad_u32", slow_op([](u32 a, u32 b, u32 c) { return differences(a, b, 32) + c; }));
  ops.add("v_msad_u8", slow_op([](u32 a, u32 b, u32 c) { return differences(a, b, 8, true) + c; }));
  ops.add("v_sad_hi_u8",
          slow_op([](u32 a, u32 b, u32 c) { return (differences(a, b, 8) << 16) + c; }));
  ops.add("v_lerp_u8", slow_op([](u32 a, u32 b, u32 c) {
            u32 means = 0;
            for (int bit = 0; bit < 32; bit += 8) {
              means |= (field(a, bit, 8) + field(b, bit, 8) + field(c, bit, 1)) / 2 << bit;
            }
            return means;
          }));
}

}  // namespace

void add_integer_ops(LaneOps& ops) {
  add_sums(ops);
  add_products(ops);
  add_extremes<u32>(ops, "u32", "u16");
  add_extremes<i32>(ops, "i32", "i16");
  add_pixel_ops(ops);
}

}  // namespace tw::sim
