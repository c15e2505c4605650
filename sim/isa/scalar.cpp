// Scalar integer instructions. The floating-point ones share the vector unit's definitions.
#include <algorithm>
#include <functional>

#include "isa/catalog.h"
#include "isa/decoder.h"
#include "machine/wave.h"

namespace tw::sim {
namespace {

using u32 = uint32_t;
using i32 = int32_t;
using u64 = uint64_t;
using i64 = int64_t;

struct Operands {
  Operand result;
  Operand a;
  Operand b;
};

struct ScalarOp {
  void (*run)(Wave&, const Operands&) = nullptr;
  int result_words = 0;
  Type a = Type::none;
  Type b = Type::none;  // in an encoding with one source, this is the result's old value
};

template <class T>
constexpr Type type_of() {
  if constexpr (sizeof(T) == 8) {
    return std::is_signed_v<T> ? Type::i64 : Type::u64;
  }
  return std::is_signed_v<T> ? Type::i32 : Type::u32;
}

// A function that gives a bool sets only SCC.
template <class Function, class Result, class A, class... B>
ScalarOp describe(Result (Function::* /*call*/)(Wave&, A, B...) const) {
  constexpr bool is_test = std::is_same_v<Result, bool>;
  const auto run = [](Wave& wave, const Operands& operands) {
    const Result result = Function{}(wave, static_cast<A>(wave.read(operands.a)),
                                     static_cast<B>(wave.read(operands.b))...);
    if constexpr (is_test) {
      wave.scc = result;
    } else {
      wave.write(operands.result, result);
    }
  };
  return {run, is_test ? 0 : static_cast<int>(sizeof(Result) / 4), type_of<A>(), type_of<B>()...};
}

template <class Function>
ScalarOp op(Function /*function*/) {
  return describe(&Function::operator());
}

template <class T>
T nonzero(Wave& wave, T result) {
  wave.scc = result != 0;
  return result;
}

u32 carry(Wave& wave, u64 sum) {
  wave.scc = sum >> 32 != 0;
  return static_cast<u32>(sum);
}

i32 overflow(Wave& wave, i64 sum) {
  wave.scc = sum != static_cast<i32>(sum);
  return static_cast<i32>(sum);
}

using Ops = Catalog<ScalarOp>;

void add_arithmetic(Ops& ops) {
  ops.add("s_add_u32 s_add_co_u32", op([](Wave& w, u32 a, u32 b) { return carry(w, u64{a} + b); }));
  ops.add("s_sub_u32 s_sub_co_u32", op([](Wave& w, u32 a, u32 b) { return carry(w, u64{a} - b); }));
  ops.add("s_addc_u32 s_add_co_ci_u32",
          op([](Wave& w, u32 a, u32 b) { return carry(w, u64{a} + b + u64{w.scc}); }));
  ops.add("s_subb_u32 s_sub_co_ci_u32",
          op([](Wave& w, u32 a, u32 b) { return carry(w, u64{a} - b - u64{w.scc}); }));
  ops.add("s_add_i32 s_add_co_i32 s_addk_i32 s_addk_co_i32",
          op([](Wave& w, i32 a, i32 b) { return overflow(w, i64{a} + b); }));
  ops.add("s_sub_i32 s_sub_co_i32",
          op([](Wave& w, i32 a, i32 b) { return overflow(w, i64{a} - b); }));
  ops.add("s_add_nc_u64", op([](Wave&, u64 a, u64 b) { return a + b; }));
  ops.add("s_sub_nc_u64", op([](Wave&, u64 a, u64 b) { return a - b; }));
  ops.add("s_mul_u64", op([](Wave&, u64 a, u64 b) { return a * b; }));
  ops.add("s_mul_i32 s_mulk_i32", op([](Wave&, u32 a, u32 b) { return a * b; }));
  ops.add("s_mul_hi_u32", op([](Wave&, u32 a, u32 b) -> u32 { return u64{a} * b >> 32; }));
  ops.add("s_mul_hi_i32", op([](Wave&, i32 a, i32 b) -> i32 { return i64{a} * b >> 32; }));
  ops.add("s_lshl1_add_u32", op([](Wave& w, u32 a, u32 b) { return carry(w, u64{a} * 2 + b); }));
  ops.add("s_lshl2_add_u32", op([](Wave& w, u32 a, u32 b) { return carry(w, u64{a} * 4 + b); }));
  ops.add("s_lshl3_add_u32", op([](Wave& w, u32 a, u32 b) { return carry(w, u64{a} * 8 + b); }));
  ops.add("s_lshl4_add_u32", op([](Wave& w, u32 a, u32 b) { return carry(w, u64{a} * 16 + b); }));
  ops.add("s_abs_i32", op([](Wave& w, i32 a) { return nonzero<u32>(w, std::abs(i64{a})); }));
  ops.add("s_absdiff_i32", op([](Wave& w, u32 a, u32 b) {
            return nonzero<u32>(w, std::abs(i64{static_cast<i32>(a - b)}));
          }));
  ops.add("s_sext_i32_i8", op([](Wave&, u32 a) { return signed_field(a, 0, 8); }));
  ops.add("s_sext_i32_i16", op([](Wave&, u32 a) { return signed_field(a, 0, 16); }));
  ops.add("s_pack_ll_b32_b16", op([](Wave&, u32 a, u32 b) { return (a & 0xffff) | b << 16; }));
  ops.add("s_pack_hl_b32_b16", op([](Wave&, u32 a, u32 b) { return a >> 16 | b << 16; }));
  ops.add("s_pack_lh_b32_b16",
          op([](Wave&, u32 a, u32 b) { return (a & 0xffff) | (b & 0xffff0000); }));
  ops.add("s_pack_hh_b32_b16", op([](Wave&, u32 a, u32 b) { return a >> 16 | (b & 0xffff0000); }));
  ops.add("s_brev_b32", op([](Wave&, u32 a) { return reverse_bits(a); }));
  ops.add("s_brev_b64",
          op([](Wave&, u64 a) { return u64{reverse_bits(a)} << 32 | reverse_bits(a >> 32); }));
  ops.add("s_flbit_i32 s_cls_i32", op([](Wave&, u32 a) { return first_unlike_sign(a); }));
  ops.add("s_flbit_i32_i64 s_cls_i32_i64", op([](Wave&, u64 a) { return first_unlike_sign(a); }));
  ops.add("s_bitreplicate_b64_b32", op([](Wave&, u32 a) {
            u64 doubled = 0;
            for_each_lane(a, [&](int bit) { doubled |= u64{3} << 2 * bit; });
            return doubled;
          }));
}

template <class T>
void add_ordered(Ops& ops, std::string_view type) {
  const auto add = [&](std::string_view names, auto function) {
    ops.add(names, op(function), type);
  };
  add("s_cmp_eq_* s_cmpk_eq_*", [](Wave&, T a, T b) { return a == b; });
  add("s_cmp_lg_* s_cmpk_lg_*", [](Wave&, T a, T b) { return a != b; });
  add("s_cmp_lt_* s_cmpk_lt_*", [](Wave&, T a, T b) { return a < b; });
  add("s_cmp_le_* s_cmpk_le_*", [](Wave&, T a, T b) { return a <= b; });
  add("s_cmp_gt_* s_cmpk_gt_*", [](Wave&, T a, T b) { return a > b; });
  add("s_cmp_ge_* s_cmpk_ge_*", [](Wave&, T a, T b) { return a >= b; });
  add("s_min_*", [](Wave& w, T a, T b) {
    w.scc = a < b;
    return std::min(a, b);
  });
  add("s_max_*", [](Wave& w, T a, T b) {
    w.scc = a > b;
    return std::max(a, b);
  });
}

// Adds s_NAME_b32, and the forms that apply it to EXEC and give EXEC's old or new value.
template <class T, class Logic>
void add_logic(Ops& ops, std::string_view name, Logic /*logic*/) {
  static constexpr Operand exec = {Bank::scalar, sizeof(T) / 4, reg::exec};
  static constexpr auto apply = [](Wave& w, T a, T b) { return nonzero<T>(w, Logic{}(a, b)); };
  static constexpr auto save = [](Wave& w, T a) {
    const T old = w.read(exec);
    w.write(exec, apply(w, a, old));
    return old;
  };
  const auto write = [](Wave& w, T a) -> T {
    save(w, a);
    return w.read(exec);
  };
  constexpr bool is_long = sizeof(T) == 8;
  ops.add(is_long ? "s_*_b64" : "s_*_b32", op(apply), name);
  ops.add(is_long ? "s_*_saveexec_b64" : "s_*_saveexec_b32", op(save), name);
  ops.add(is_long ? "s_*_wrexec_b64" : "s_*_wrexec_b32", op(write), name);
}

template <class T>
void add_logic(Ops& ops) {
  add_logic<T>(ops, "and", std::bit_and{});
  add_logic<T>(ops, "or", std::bit_or{});
  add_logic<T>(ops, "xor", std::bit_xor{});
  add_logic<T>(ops, "nand", [](T a, T b) { return ~(a & b); });
  add_logic<T>(ops, "nor", [](T a, T b) { return ~(a | b); });
  add_logic<T>(ops, "xnor", [](T a, T b) { return ~(a ^ b); });
  for (const bool is_old : {false, true}) {
    add_logic<T>(ops, is_old ? "andn1" : "and_not0", [](T a, T b) { return ~a & b; });
    add_logic<T>(ops, is_old ? "andn2" : "and_not1", [](T a, T b) { return a & ~b; });
    add_logic<T>(ops, is_old ? "orn1" : "or_not0", [](T a, T b) { return ~a | b; });
    add_logic<T>(ops, is_old ? "orn2" : "or_not1", [](T a, T b) { return a | ~b; });
  }
}

template <class T>
T extract(Wave& wave, T value, u32 position) {
  constexpr int width = 8 * sizeof(T);
  const int unused = width - std::min<int>(field(position, 16, 7), width);
  const T shifted = value >> position % width;
  return nonzero<T>(wave, unused == width ? 0 : static_cast<T>(shifted << unused) >> unused);
}

template <class T>
void add_bits(Ops& ops, std::string_view size) {
  using Signed = std::make_signed_t<T>;
  static constexpr u32 width = 8 * sizeof(T);
  const auto add = [&](std::string_view names, auto function) {
    ops.add(names, op(function), size);
  };
  add("s_mov_b* s_movk_i*", [](Wave&, T a) { return a; });
  add("s_cmov_b* s_cselect_b*", [](Wave& w, T a, T b) { return w.scc ? a : b; });
  add("s_cmovk_i*", [](Wave& w, T old, T a) { return w.scc ? a : old; });
  add("s_not_b*", [](Wave& w, T a) { return nonzero<T>(w, ~a); });
  add("s_lshl_b*", [](Wave& w, T a, u32 b) { return nonzero<T>(w, a << b % width); });
  add("s_lshr_b*", [](Wave& w, T a, u32 b) { return nonzero<T>(w, a >> b % width); });
  add("s_ashr_i*", [](Wave& w, Signed a, u32 b) { return nonzero<T>(w, a >> b % width); });
  add("s_bfm_b*", [](Wave&, u32 a, u32 b) { return low_bits<T>(a % width) << b % width; });
  add("s_bfe_u*", [](Wave& w, T a, u32 b) { return extract(w, a, b); });
  add("s_bfe_i*", [](Wave& w, Signed a, u32 b) { return extract(w, a, b); });
  add("s_bcnt0_i32_b*", [](Wave& w, T a) { return nonzero(w, std::popcount<T>(~a)); });
  add("s_bcnt1_i32_b*", [](Wave& w, T a) { return nonzero(w, std::popcount(a)); });
  add("s_ff0_i32_b*", [](Wave&, T a) { return first_one_from_bottom<T>(~a); });
  add("s_ff1_i32_b* s_ctz_i32_b*", [](Wave&, T a) { return first_one_from_bottom(a); });
  add("s_flbit_i32_b* s_clz_i32_u*", [](Wave&, T a) { return first_one_from_top(a); });
  add("s_bitset0_b*", [](Wave&, u32 a, T old) { return old & ~(T{1} << a % width); });
  add("s_bitset1_b*", [](Wave&, u32 a, T old) { return old | T{1} << a % width; });
  add("s_bitcmp0_b*", [](Wave&, T a, u32 b) { return !has_bit(a, b % width); });
  add("s_bitcmp1_b*", [](Wave&, T a, u32 b) { return has_bit(a, b % width); });
  add("s_wqm_b*", [](Wave& w, T a) {
    return nonzero<T>(w, ((a | a >> 1 | a >> 2 | a >> 3) & ~T{0} / 15) * 15);
  });
  add("s_quadmask_b*", [](Wave& w, T a) {
    T quads = 0;
    for_each_lane(a, [&](int bit) { quads |= T{1} << bit / 4; });
    return nonzero(w, quads);
  });
}

Ops all_ops() {
  Ops ops;
  add_arithmetic(ops);
  add_ordered<u32>(ops, "u32");
  add_ordered<i32>(ops, "i32");
  add_ordered<u64>(ops, "u64");
  add_logic<u32>(ops);
  add_logic<u64>(ops);
  add_bits<u32>(ops, "32");
  add_bits<u64>(ops, "64");
  return ops;
}

// s_movrels and s_movreld add M0 to the number of their source or result.
Decoded decode_relative_move(Decoder& decoder) {
  const bool is_source = decoder.name_has("movrels_");
  const Type type = decoder.name.ends_with("64") ? Type::u64 : Type::u32;
  return make([is_source,
               result = decoder.scalar_result(decoder.bits(16, 7), decoder.words_of(type)),
               source = decoder.source(decoder.bits(0, 8), type)](Wave& wave) {
    Operands moved = {result, source, {}};
    Operand& indexed = is_source ? moved.a : moved.result;
    indexed.index = std::min<u64>(u64{indexed.index} + wave.scalars[reg::m0], reg::null);
    wave.write(moved.result, wave.read(moved.a));
  });
}

}  // namespace

Decoded decode_scalar(Decoder& decoder) {
  static const Ops& ops = *new Ops(all_ops());
  if (decoder.name.starts_with("s_movrels_") || decoder.name.starts_with("s_movreld_")) {
    return decode_relative_move(decoder);
  }
  const ScalarOp* found = ops.find(decoder.name);
  if (found == nullptr) {
    return nullptr;
  }
  const u32 result = decoder.bits(16, 7);
  Operands operands;
  if (decoder.encoding == Encoding::sopk) {
    const bool is_unsigned = decoder.name.ends_with("u32");
    const Operand immediate =
        constant(is_unsigned ? decoder.bits(0, 16) : static_cast<u32>(decoder.signed_bits(0, 16)));
    operands.a = found->b == Type::none ? immediate : decoder.source(result, found->a);
    operands.b = decoder.reads.emplace_back(immediate);
  } else {
    operands.a = decoder.source(decoder.bits(0, 8), found->a);
    if (found->b != Type::none) {
      operands.b = decoder.source(decoder.encoding == Encoding::sop1 ? result : decoder.bits(8, 8),
                                  found->b);
    }
  }
  if (found->result_words > 0) {
    operands.result = decoder.scalar_result(result, found->result_words);
  }
  return make([run = found->run, operands](Wave& wave) { run(wave, operands); });
}

}  // namespace tw::sim
