// Conversions between number formats.
#include <algorithm>

#include "isa/lane_op.h"
#include "machine/wave.h"

namespace tw::sim {
namespace {

u32 pack(u32 low, u32 high) {
  return (low & 0xffff) | high << 16;
}

// [-1, 1] or [0, 1] onto the whole range of T.
template <class T>
u32 normalized(float x) {
  const float most = std::numeric_limits<T>::max();
  return saturate<T>(roundevenf(std::max(x, -1.0F) * most));
}

template <const SmallFloat& format>
LaneOp stochastic_conversion() {
  const LaneOp convert = slow_op([](float a, u32 random, u32 modes) {
    return format.encode_stochastically(a, random, has_bit(modes, mode::saturates_f16));
  });
  return convert.giving(format.bits() == 8 ? Type::u8 : Type::u16).in(LaneOp::Form::with_mode);
}

template <const SmallFloat& format>
void add_8_bit_floats(LaneOps& ops, std::string_view type) {
  ops.add("v_cvt_f32_*", slow_op([](u32 a) { return format.decode(a); }).taking({Type::u8}), type);
  ops.add("v_cvt_pk_f32_*",
          slow_op([](u32 a) {
            return bit_cast<u64>(std::array{format.decode(a), format.decode(a >> 8)});
          }).taking({Type::u16}),
          type);
  const LaneOp pair = slow_op([](float a, float b, u32 modes) {
    const bool saturates = has_bit(modes, mode::saturates_f16);
    return format.encode(a, Rounding::nearest, saturates) |
           format.encode(b, Rounding::nearest, saturates) << 8;
  });
  ops.add("v_cvt_pk_*_f32", pair.giving(Type::u16).in(LaneOp::Form::with_mode), type);
  ops.add("v_cvt_sr_*_f32", stochastic_conversion<format>(), type);
}

void add_single(LaneOps& ops) {
  const LaneOp same = op([](float a) { return a; });
  ops.add("v_cvt_f16_f32", same.giving(Type::f16));
  ops.add("v_cvt_f32_f16 v_cvt_hi_f32_f16", same.taking({Type::f16}));
  ops.add("v_cvt_f32_bf16", op([](u32 a) { return from_bf16(a); }).taking({Type::u16}));
  ops.add("v_cvt_f32_f64", op([](double a) { return static_cast<float>(a); }));
  ops.add("v_cvt_f64_f32", op([](float a) { return double{a}; }));
  const LaneOp from_signed = op([](i32 a) { return static_cast<float>(a); });
  const LaneOp from_unsigned = op([](u32 a) { return static_cast<float>(a); });
  ops.add("v_cvt_f32_i32", from_signed);
  ops.add("v_cvt_f32_u32", from_unsigned);
  ops.add("v_cvt_f16_i16", from_signed.halved());
  ops.add("v_cvt_f16_u16", from_unsigned.halved());
  ops.add("v_cvt_f64_i32", slow_op([](i32 a) { return static_cast<double>(a); }));
  ops.add("v_cvt_f64_u32", slow_op([](u32 a) { return static_cast<double>(a); }));
  ops.add("v_cvt_f32_ubyte0", slow_op([](u32 a) -> float { return a & 0xff; }));
  ops.add("v_cvt_f32_ubyte1", slow_op([](u32 a) -> float { return a >> 8 & 0xff; }));
  ops.add("v_cvt_f32_ubyte2", slow_op([](u32 a) -> float { return a >> 16 & 0xff; }));
  ops.add("v_cvt_f32_ubyte3", slow_op([](u32 a) -> float { return a >> 24; }));
  ops.add("v_cvt_off_f32_i4", slow_op([](u32 a) { return signed_field(a, 0, 4) / 16.0F; }));
  ops.add("v_cvt_i32_f32", op([](float a) { return saturate<i32>(a); }));
  ops.add("v_cvt_u32_f32", op([](float a) { return saturate<u32>(a); }));
  ops.add("v_cvt_i32_f64", slow_op([](double a) { return saturate<i32>(a); }));
  ops.add("v_cvt_u32_f64", slow_op([](double a) { return saturate<u32>(a); }));
  ops.add("v_cvt_i16_f16", slow_op([](float a) -> i32 { return saturate<int16_t>(a); }).halved());
  ops.add("v_cvt_u16_f16", slow_op([](float a) -> u32 { return saturate<uint16_t>(a); }).halved());
  ops.add("v_cvt_flr_i32_f32 v_cvt_floor_i32_f32",
          slow_op([](float a) { return saturate<i32>(std::floor(a)); }));
  ops.add("v_cvt_rpi_i32_f32 v_cvt_nearest_i32_f32",
          slow_op([](float a) { return saturate<i32>(std::floor(a + 0.5)); }));
  ops.add("v_cvt_norm_i16_f16", slow_op([](float a) { return normalized<int16_t>(a); }).halved());
  ops.add("v_cvt_norm_u16_f16", slow_op([](float a) { return normalized<uint16_t>(a); }).halved());
}

void add_pairs(LaneOps& ops) {
  ops.add("v_cvt_pk_f16_f32", op([](float a, float b) { return pack(to_f16(a), to_f16(b)); }));
  ops.add("v_cvt_pk_bf16_f32", op([](float a, float b) { return pack(to_bf16(a), to_bf16(b)); }));
  ops.add("v_cvt_pkrtz_f16_f32 v_cvt_pk_rtz_f16_f32", slow_op([](float a, float b) {
            return pack(f16_format.encode(a, Rounding::to_zero),
                        f16_format.encode(b, Rounding::to_zero));
          }));
  const LaneOp to_signed = slow_op(
      [](float a, float b) { return pack(normalized<int16_t>(a), normalized<int16_t>(b)); });
  const LaneOp to_unsigned = slow_op(
      [](float a, float b) { return pack(normalized<uint16_t>(a), normalized<uint16_t>(b)); });
  for (const auto& [type, meaning] : {std::pair{"i16", to_signed}, {"u16", to_unsigned}}) {
    ops.add("v_cvt_pknorm_*_f32 v_cvt_pk_norm_*_f32", meaning, type);
    ops.add("v_cvt_pknorm_*_f16 v_cvt_pk_norm_*_f16", meaning.taking({Type::f16, Type::f16}), type);
  }
  ops.add("v_cvt_pk_i16_i32",
          slow_op([](i32 a, i32 b) { return pack(saturate<int16_t>(a), saturate<int16_t>(b)); }));
  ops.add("v_cvt_pk_u16_u32",
          slow_op([](u32 a, u32 b) { return pack(saturate<uint16_t>(a), saturate<uint16_t>(b)); }));
  ops.add("v_cvt_pk_i16_f32", slow_op([](float a, float b) {
            return pack(saturate<int16_t>(a), saturate<int16_t>(b));
          }));
  ops.add("v_cvt_pk_u16_f32", slow_op([](float a, float b) {
            return pack(saturate<uint16_t>(a), saturate<uint16_t>(b));
          }));
  ops.add("v_sat_pk_u8_i16", slow_op([](u32 a) {
                               return saturate<uint8_t>(signed_field(a, 0, 16)) |
                                      saturate<uint8_t>(signed_field(a, 16, 16)) << 8;
                             }).giving(Type::u16));
}

}  // namespace

void add_conversions(LaneOps& ops, const Target& target) {
  add_single(ops);
  add_pairs(ops);
  ops.add("v_cvt_sr_f16_f32", stochastic_conversion<f16_format>());
  ops.add("v_cvt_sr_bf16_f32", stochastic_conversion<bf16_format>());
  ops.add("v_prng_b32", op([](u32 a) { return next_random(a); }));
  if (target.chip == Chip::gfx942) {
    add_8_bit_floats<e4m3_fnuz_format>(ops, "fp8");
    add_8_bit_floats<e5m2_fnuz_format>(ops, "bf8");
  } else {
    add_8_bit_floats<e4m3_format>(ops, "fp8");
    add_8_bit_floats<e5m2_format>(ops, "bf8");
  }
}

}  // namespace tw::sim
