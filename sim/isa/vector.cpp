// The encodings of vector ALU instructions, but for VOP3P.
#include "isa/vector_fields.h"

namespace tw::sim {
namespace {

using Form = LaneOp::Form;
using Rest = VectorStep::Rest;

// In the short encodings of RDNA, the top bit of a 16-bit operand's register number picks a half.
void split_half_registers(const LaneOp& op, VectorFields& fields) {
  const std::array types = {op.sources[0], op.sources[op.form == Form::literal_factor ? 2 : 1]};
  for (int index = 0; index < 2; ++index) {
    if (is_16_bit(types[index]) && fields.sources[index] >= first_vector + 128) {
      fields.sources[index] -= 128;
      fields.high_halves |= 1U << index;
    }
  }
  if (is_16_bit(op.result) && fields.result >= 128) {
    fields.result -= 128;
    fields.high_halves |= 8;
  }
}

Part selected_part(u32 selector) {
  if (selector < 4) {
    return {static_cast<uint8_t>(8 * selector), 8};
  }
  return selector < 6 ? part_of(Type::u16, selector == 5) : Part{};
}

// SDWA: a second word picks a byte or a half of each operand.
VectorStep bind_sub_words(Decoder& decoder, const LaneOp& op, VectorFields fields) {
  decoder.word_count = 2;
  fields.sources[0] = decoder.bits(32, 8) + (decoder.bit(55) ? 0 : first_vector);
  fields.sources[1] -= decoder.bit(63) ? first_vector : 0;
  fields.negated = decoder.bits(52, 1) | decoder.bits(60, 1) << 1;
  fields.absolute = decoder.bits(53, 1) | decoder.bits(61, 1) << 1;
  if (op.result == Type::mask) {
    fields.result = decoder.bit(47) ? decoder.bits(40, 7) : reg::vcc;
  } else {
    fields.clamps = decoder.bit(45);
    fields.scale = decoder.bits(46, 2);
  }
  VectorStep step = bind(decoder, op, fields);
  for (int index = 0; index < (decoder.encoding == Encoding::vop1 ? 1 : 2); ++index) {
    Source& source = step.sources[index];
    const Part part = selected_part(decoder.bits(48 + 8 * index, 3));
    if (part.count < source.part.count) {
      source.part.count = part.count;
      source.extends_sign = decoder.bit(51 + 8 * index);
    }
    source.part.first = part.first;
    // A byte's sign must not spread past the top of an unsigned 16-bit operand.
    source.cleared |= source.type == Type::u16 ? 0xffff0000 : 0;
  }
  const Part part = selected_part(decoder.bits(40, 3));
  if (op.result != Type::mask && part.count < 32 && !is_64_bit(op.result)) {
    step.part = part;
    step.rest = static_cast<Rest>(std::min(decoder.bits(43, 2), 2U));
  }
  return step;
}

VectorStep bind_short(Decoder& decoder, const LaneOp& op) {
  constexpr u32 sub_words = 249;
  VectorFields fields;
  fields.sources[0] = decoder.bits(0, 9);
  fields.sources[1] = first_vector + decoder.bits(9, 8);
  fields.result = op.result == Type::mask ? reg::vcc : decoder.bits(17, 8);
  if (decoder.is_gfx9() && fields.sources[0] == sub_words) {
    return bind_sub_words(decoder, op, fields);
  }
  if (decoder.name == "v_accvgpr_mov_b32") {
    fields.sources[0] += reg::accumulators;
    fields.result += reg::accumulators;
  }
  if (fields.sources[0] == 250) {
    fields.negated = decoder.bits(52, 1) | decoder.bits(54, 1) << 1;
    fields.absolute = decoder.bits(53, 1) | decoder.bits(55, 1) << 1;
  }
  fields.shuffle = decode_shuffle(decoder, fields.sources[0]);
  if (!decoder.is_gfx9()) {
    split_half_registers(op, fields);
  }
  return bind(decoder, op, fields);
}

VectorStep bind_long(Decoder& decoder, LaneOp op) {
  VectorFields fields = long_fields(decoder);
  fields.is_scalar = decoder.name.starts_with("v_s_");
  fields.scale = decoder.bits(59, 2);
  if (op.has_carry) {
    fields.carry = decoder.bits(8, 7);
  } else {
    fields.absolute = decoder.bits(8, 3);
    fields.high_halves = decoder.bits(11, 4);
  }
  if (decoder.name_has("bitop3")) {
    op.constant = std::exchange(fields.negated, 0) | std::exchange(fields.absolute, 0) << 3 |
                  fields.scale << 6;
  }
  VectorStep step = bind(decoder, op, fields);
  if (op.sources[0] == Type::u8) {
    step.sources[0].part.first = 16 * decoder.bits(11, 1) + 8 * decoder.bits(12, 1);
  }
  if (op.result == Type::u8) {
    step.part.first = 8 * decoder.bits(13, 2);
  }
  return step;
}

Decoded decode_dual(Decoder& decoder) {
  std::array<VectorStep, 2> steps;
  for (int index = 0; index < 2; ++index) {
    const std::string_view name =
        index == 0 ? decoder.name : mnemonic(decoder.target, Encoding::vopd, decoder.bits(17, 5));
    const LaneOp* op = find_lane_op(decoder.target, replaced(name, "dual_", ""));
    if (op == nullptr) {
      return nullptr;
    }
    VectorFields fields;
    fields.sources[0] = decoder.bits(32 * index, 9);
    fields.sources[1] = first_vector + decoder.bits(32 * index + 9, 8);
    // One result is in an even register and the other in an odd one.
    fields.result =
        index == 0 ? decoder.bits(56, 8) : decoder.bits(49, 7) << 1 | (decoder.bits(56, 1) ^ 1);
    steps[index] = bind(decoder, *op, fields);
  }
  return make_steps(steps[0], steps[1]);
}

VectorStep bind_scalar(Decoder& decoder, const LaneOp& op) {
  VectorFields fields;
  fields.sources = {decoder.bits(0, 8), decoder.bits(8, 8)};
  fields.result = decoder.bits(16, 7);
  fields.high_halves = decoder.name_has("cvt_hi") ? 1 : 0;
  fields.is_scalar = true;
  decoder.unit = Unit::scalar;
  return bind(decoder, op, fields);
}

// The name under which an instruction's LaneOp is found.
std::string base_name(std::string_view name) {
  if (name.starts_with("v_fma_mix")) {
    return "v_fma_f32";
  }
  for (const std::string_view prefix : {"v_pk_", "v_s_", "s_"}) {
    if (name.starts_with(prefix)) {
      return replaced(name, prefix, "v_");
    }
  }
  return replaced(name, "cmpx", "cmp");
}

}  // namespace

Decoded decode_vector(Decoder& decoder) {
  decoder.unit = Unit::vector;
  if (decoder.encoding == Encoding::vopd) {
    return decode_dual(decoder);
  }
  const LaneOp* op = find_lane_op(decoder.target, base_name(decoder.name));
  if (op == nullptr || decoder.name.starts_with("s_movrel")) {
    return nullptr;
  }
  if (decoder.encoding == Encoding::vop3p || decoder.name.starts_with("v_pk_")) {
    return decode_packed(decoder, *op);
  }
  if (decoder.name.starts_with("s_")) {
    return make_step(bind_scalar(decoder, *op));
  }
  const VectorStep step =
      decoder.encoding == Encoding::vop3 ? bind_long(decoder, *op) : bind_short(decoder, *op);
  if (decoder.name_has("movrel")) {
    return make_relative_step(step, decoder.name_has("movrels"), decoder.name_has("d_b32"));
  }
  return make_step(step);
}

}  // namespace tw::sim
