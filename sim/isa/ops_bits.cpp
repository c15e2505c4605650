// Moves, logic, shifts and bit fields.
#include <algorithm>

#include "isa/lane_op.h"

namespace tw::sim {
namespace {

// Bit (a b c) of `table` is the result for those three bits.
u32 look_up_bits(u32 a, u32 b, u32 c, u32 table) {
  const auto choose = [](u32 which, u32 one, u32 zero) { return (which & one) | (~which & zero); };
  const auto entry = [=](int index) { return 0 - (table >> index & 1); };
  const auto pair = [=](int index) { return choose(c, entry(index + 1), entry(index)); };
  return choose(a, choose(b, pair(6), pair(4)), choose(b, pair(2), pair(0)));
}

// Selectors 0 to 7 are bytes, 8 to 11 the signs of the odd ones, 12 zeros and the rest ones.
u32 select_byte(u32 high, u32 low, u32 selector) {
  const bool is_sign = selector >= 8;
  const u32 index = is_sign ? 2 * selector + 1 : selector;
  const u32 byte = ((index & 4) != 0 ? high : low) >> (8 * (index & 3)) & 0xff;
  const u32 chosen = is_sign ? (byte >> 7) * 0xff : byte;
  const u32 fill = selector == 12 ? 0 : 0xff;
  return selector >= 12 ? fill : chosen;
}

u32 shift_pair(u32 high, u32 low, u32 count) {
  return low >> count | high << 1 << (31 - count);
}

void add_logic(LaneOps& ops) {
  const auto add_both_sizes = [&](std::string_view name, const LaneOp& meaning) {
    ops.add(name, meaning, "32");
    ops.add(name, meaning.halved(), "16");
  };
  const LaneOp move = op([](u32 a) { return a; });
  add_both_sizes("v_mov_b* v_accvgpr_read_b* v_accvgpr_write_b* v_accvgpr_mov_b*", move);
  ops.add("v_movrels_b32 v_movreld_b32 v_movrelsd_b32", move);
  ops.add("v_cvt_u32_u16", move.taking({Type::u16}));
  ops.add("v_cvt_i32_i16", move.taking({Type::i16}));
  ops.add("v_mov_b64", op([](u64 a) { return a; }));
  add_both_sizes("v_cndmask_b*", op([](u32 a, u32 b, Flag c) { return c == Flag{} ? a : b; }));
  add_both_sizes("v_not_b*", op([](u32 a) { return ~a; }));
  add_both_sizes("v_and_b*", op([](u32 a, u32 b) { return a & b; }));
  add_both_sizes("v_or_b*", op([](u32 a, u32 b) { return a | b; }));
  add_both_sizes("v_xor_b*", op([](u32 a, u32 b) { return a ^ b; }));
  add_both_sizes("v_bitop3_b*", op([](u32 a, u32 b, u32 c, u32 table) {
                                  return look_up_bits(a, b, c, table);
                                }).in(LaneOp::Form::with_constant));
  ops.add("v_xnor_b32", slow_op([](u32 a, u32 b) { return ~(a ^ b); }));
  ops.add("v_or3_b32", op([](u32 a, u32 b, u32 c) { return a | b | c; }));
  ops.add("v_xor3_b32", op([](u32 a, u32 b, u32 c) { return a ^ b ^ c; }));
  ops.add("v_and_or_b32", op([](u32 a, u32 b, u32 c) { return (a & b) | c; }));
  ops.add("v_bfi_b32", op([](u32 a, u32 b, u32 c) { return (a & b) | (~a & c); }));
}

void add_shifts(LaneOps& ops) {
  ops.add("v_lshlrev_b32", op([](u32 a, u32 b) { return b << a % 32; }));
  ops.add("v_lshrrev_b32", op([](u32 a, u32 b) { return b >> a % 32; }));
  ops.add("v_ashrrev_i32", op([](u32 a, i32 b) { return b >> a % 32; }));
  ops.add("v_lshlrev_b16", op([](u32 a, u32 b) { return b << a % 16; }).halved());
  ops.add("v_lshrrev_b16", op([](u32 a, u32 b) { return b >> a % 16; }).halved());
  ops.add("v_ashrrev_i16", op([](u32 a, i32 b) { return b >> a % 16; }).halved());
  ops.add("v_lshlrev_b64", op([](u32 a, u64 b) { return b << a % 64; }));
  ops.add("v_lshrrev_b64", op([](u32 a, u64 b) { return b >> a % 64; }));
  ops.add("v_ashrrev_i64", op([](u32 a, i64 b) { return b >> a % 64; }));
  ops.add("v_lshl_or_b32", op([](u32 a, u32 b, u32 c) { return a << b % 32 | c; }));
  ops.add("v_alignbit_b32", op([](u32 a, u32 b, u32 c) { return shift_pair(a, b, c % 32); }));
  ops.add("v_alignbyte_b32",
          slow_op([](u32 a, u32 b, u32 c) { return shift_pair(a, b, c % 4 * 8); }));
  ops.add("v_ashr_pk_i8_i32", slow_op([](i32 a, i32 b, u32 c) {
                                const auto byte = [=](i32 x) {
                                  return field(std::clamp(x >> c % 32, -128, 127), 0, 8);
                                };
                                return byte(a) | byte(b) << 8;
                              }).giving(Type::u16));
  ops.add("v_ashr_pk_u8_i32", slow_op([](i32 a, i32 b, u32 c) {
                                return std::clamp(a >> c % 32, 0, 255) |
                                       std::clamp(b >> c % 32, 0, 255) << 8;
                              }).giving(Type::u16));
}

void add_fields(LaneOps& ops) {
  ops.add("v_bfe_u32", op([](u32 a, u32 b, u32 c) { return a >> b % 32 & ((1U << c % 32) - 1); }));
  ops.add("v_bfe_i32", op([](i32 a, u32 b, u32 c) {
            const u32 unused = (32 - c) % 32;
            return c % 32 == 0 ? 0 : (a >> b % 32) << unused >> unused;
          }));
  ops.add("v_bfm_b32", slow_op([](u32 a, u32 b) { return low_bits(a % 32) << b % 32; }));
  ops.add("v_perm_b32", op([](u32 a, u32 b, u32 c) {
            const auto byte = [=](int at) { return select_byte(a, b, c >> at & 0xff) << at; };
            return byte(0) | byte(8) | byte(16) | byte(24);
          }));
  ops.add("v_pack_b32_f16",
          op([](u32 a, u32 b) { return a | b << 16; }).taking({Type::f16_bits, Type::f16_bits}));
  ops.add("v_bfrev_b32", slow_op([](u32 a) { return reverse_bits(a); }));
  ops.add("v_bcnt_u32_b32", op([](u32 a, u32 b) { return std::popcount(a) + b; }));
  ops.add("v_ffbh_u32 v_clz_i32_u32", slow_op([](u32 a) { return first_one_from_top(a); }));
  ops.add("v_ffbl_b32 v_ctz_i32_b32", slow_op([](u32 a) { return first_one_from_bottom(a); }));
  ops.add("v_ffbh_i32 v_cls_i32", slow_op([](u32 a) { return first_unlike_sign(a); }));
}

// Counts the bits of one half of a mask that belong to earlier lanes.
template <int first_lane>
void count_earlier(Row* result, Row* /*carry*/, const Row* const* sources, int lanes) {
  for (int lane = 0; lane < lanes; ++lane) {
    const u32 earlier = low_bits(std::max(lane - first_lane, 0));
    (*result)[lane] = std::popcount((*sources[0])[lane] & earlier) + (*sources[1])[lane];
  }
}

}  // namespace

void add_bit_ops(LaneOps& ops) {
  add_logic(ops);
  add_shifts(ops);
  add_fields(ops);
  LaneOp count = {.result = Type::u32, .sources = {Type::u32, Type::u32}};
  count.kernel = vectorized<count_earlier<0>>();
  ops.add("v_mbcnt_lo_u32_b32", count);
  count.kernel = vectorized<count_earlier<32>>();
  ops.add("v_mbcnt_hi_u32_b32", count);
}

}  // namespace tw::sim
