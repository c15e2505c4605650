// Dot products of the fields of two registers, added to a third.
#include "isa/lane_op.h"

namespace tw::sim {
namespace {

using Form = LaneOp::Form;

// Bits 0 and 1 of `signs` say whether the fields of a and b are signed.
template <class Sum, int width>
Sum dot(u32 a, u32 b, u32 signs) {
  const u32 sign_a = (signs & 1) << (width - 1);
  const u32 sign_b = (signs >> 1 & 1) << (width - 1);
  Sum sum = 0;
#pragma GCC unroll 8
  for (int first = 0; first < 32; first += width) {
    sum += (Sum{field(a, first, width) ^ sign_a} - sign_a) *
           (Sum{field(b, first, width) ^ sign_b} - sign_b);
  }
  return sum;
}

template <int width>
void add_integer_dots(LaneOps& ops, std::string_view count, std::string_view size) {
  const auto name = [&](std::string_view pattern) { return replaced(pattern, "#", count); };
  const LaneOp wrapping =
      op([](u32 a, u32 b, u32 c, u32 signs) { return dot<u32, width>(a, b, signs) + c; });
  const LaneOp with_sign = wrapping.clamped_by(slow_op([](u32 a, u32 b, i32 c, u32 signs) {
    return saturate<i32>(dot<i64, width>(a, b, signs) + c);
  }));
  const LaneOp without_sign = wrapping.clamped_by(
      slow_op([](u32 a, u32 b, u32 c) { return saturate<u32>(dot<i64, width>(a, b, 0) + c); }));
  ops.add(name("v_dot#_i32_i*"), with_sign.in(Form::with_constant, 3), size);
  ops.add(name("v_dot#_i32_iu*"), with_sign.in(Form::with_constant), size);
  ops.add(name("v_dot#_u32_u*"), without_sign.in(Form::with_constant), size);
  ops.add(name("v_dot#c_i32_i*"), op([](u32 a, u32 b, u32 c) {
                                    return dot<u32, width>(a, b, 3) + c;
                                  }).in(Form::accumulates),
          size);
}

template <float (*widen)(u32)>
float dot_of_pairs(u32 a, u32 b, float c) {
  return static_cast<float>(double{widen(a)} * widen(b) + double{widen(a >> 16)} * widen(b >> 16) +
                            c);
}

template <const SmallFloat& format_a, const SmallFloat& format_b>
LaneOp dot_of_bytes() {
  return slow_op([](u32 a, u32 b, float c) {
    for (int first = 0; first < 32; first += 8) {
      c += format_a.decode(a >> first) * format_b.decode(b >> first);
    }
    return c;
  });
}

}  // namespace

void add_dot_products(LaneOps& ops) {
  add_integer_dots<16>(ops, "2", "16");
  add_integer_dots<8>(ops, "4", "8");
  add_integer_dots<4>(ops, "8", "4");
  const LaneOp f16 = op([](u32 a, u32 b, float c) {
                       return dot_of_pairs<from_f16>(a, b, c);
                     }).taking({Type::f16_pair, Type::f16_pair});
  const LaneOp bf16 = op([](u32 a, u32 b, float c) { return dot_of_pairs<from_bf16>(a, b, c); });
  for (const auto& [type, meaning] : {std::pair{"f16", f16}, {"bf16", bf16}}) {
    ops.add("v_dot2_f32_*", meaning, type);
    ops.add("v_dot2c_f32_* v_dot2acc_f32_*", meaning.in(Form::accumulates), type);
  }
  ops.add("v_dot2_f16_f16",
          f16.taking({Type::f16_pair, Type::f16_pair, Type::f16}).giving(Type::f16));
  ops.add("v_dot2_bf16_bf16", slow_op([](u32 a, u32 b, u32 c) {
                                return to_bf16(dot_of_pairs<from_bf16>(a, b, from_bf16(c)));
                              })
                                  .taking({Type::u32, Type::u32, Type::u16})
                                  .giving(Type::u16));
  ops.add("v_dot4_f32_fp8_fp8", dot_of_bytes<e4m3_format, e4m3_format>());
  ops.add("v_dot4_f32_fp8_bf8", dot_of_bytes<e4m3_format, e5m2_format>());
  ops.add("v_dot4_f32_bf8_fp8", dot_of_bytes<e5m2_format, e4m3_format>());
  ops.add("v_dot4_f32_bf8_bf8", dot_of_bytes<e5m2_format, e5m2_format>());
}

}  // namespace tw::sim
