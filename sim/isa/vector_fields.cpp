#include "isa/vector_fields.h"

namespace tw::sim {
namespace {

using Form = LaneOp::Form;
using Rest = VectorStep::Rest;

// On gfx9 the ops that gfx8 had still zero the other half of a 16-bit result's register.
Rest rest_of_result(const Decoder& decoder, const VectorFields& fields) {
  constexpr u32 first_vop3_only = 0x1c0;
  const bool has_short_form = decoder.encoding != Encoding::vop3p &&
                              decoder.opcode < first_vop3_only && !decoder.name_has("v_mad") &&
                              !decoder.name_has("v_mac");
  const bool is_old = decoder.is_gfx9() && (has_short_form || decoder.name_has("legacy"));
  return is_old && !has_bit(fields.high_halves, 3) ? Rest::zeroed : Rest::kept;
}

void place_implied_sources(const LaneOp& op, VectorFields& fields) {
  if (op.form == Form::accumulates) {
    fields.sources[2] = fields.is_scalar ? fields.result : first_vector + fields.result;
    fields.high_halves = (fields.high_halves & ~4U) | (fields.high_halves >> 1 & 4);
  } else if (op.form == Form::literal_addend) {
    fields.sources[2] = Decoder::literal_code;
  } else if (op.form == Form::literal_factor) {
    fields.sources[2] = std::exchange(fields.sources[1], Decoder::literal_code);
    fields.high_halves = (fields.high_halves & ~6U) | (fields.high_halves << 1 & 4);
  }
}

// LLVM takes such a constant for a pair's low half, but some chips put it in the high half.
void refuse_unclear_constant(const Decoder& decoder, u32 code, int index) {
  const bool is_float_constant = code >= 240 && code <= 248;
  if (is_float_constant && index < 2 && decoder.name_has("dot2") &&
      decoder.name.ends_with("bf16")) {
    stop("{} with an inline floating-point constant is not simulated", decoder.name);
  }
}

void bind_result(Decoder& decoder, const LaneOp& op, const VectorFields& fields, VectorStep& step) {
  const int words = decoder.words_of(op.result);
  step.type = op.result;
  step.part = part_of(op.result, has_bit(fields.high_halves, 3));
  step.rest = rest_of_result(decoder, fields);
  step.sets_exec = decoder.name.starts_with("v_cmpx");
  if (decoder.encoding == Encoding::sopc) {
    step.result = {Bank::scc};
  } else if (step.sets_exec && !decoder.is_gfx9()) {
    step.result = decoder.scalar_result(reg::exec, words);
  } else if (op.result == Type::mask || fields.is_scalar) {
    step.result = decoder.scalar_result(fields.result, words);
  } else {
    step.result = decoder.vector_result(fields.result, words);
  }
  if (op.has_carry) {
    step.carry = decoder.scalar_result(fields.carry, decoder.words_of(Type::mask));
  }
}

void bind_output_modifiers(const Decoder& decoder, const LaneOp& op, const VectorFields& fields,
                           VectorStep& step) {
  const Type type = op.result;
  const bool is_float = type == Type::f16 || type == Type::f32 || type == Type::f64;
  step.scale = is_float ? std::array{1.0F, 2.0F, 4.0F, 0.5F}[fields.scale] : 1;
  // Conversions to integers saturate anyway.
  step.clamps = fields.clamps && type != Type::mask && (is_float || !decoder.name_has("cvt"));
  if (step.clamps && op.saturating != nullptr) {
    step.kernel = op.saturating;
  } else if (step.clamps && !is_float && !is_16_bit(type)) {
    stop("{} with clamp is not simulated", decoder.name);
  }
}

}  // namespace

Part part_of(Type type, bool is_high) {
  if (is_16_bit(type)) {
    return is_high ? Part{16, 16} : Part{0, 16};
  }
  return type == Type::u8 ? Part{0, 8} : Part{};
}

VectorFields long_fields(Decoder& decoder) {
  VectorFields fields;
  fields.sources = {decoder.bits(32, 9), decoder.bits(41, 9), decoder.bits(50, 9), reg::vcc};
  fields.result = decoder.bits(0, 8);
  fields.clamps = decoder.bit(15);
  fields.negated = decoder.bits(61, 3);
  fields.shuffle = decode_shuffle(decoder, fields.sources[0]);
  return fields;
}

VectorStep bind(Decoder& decoder, const LaneOp& op, VectorFields fields) {
  VectorStep step;
  step.kernel = op.kernel;
  step.source_count = op.source_count();
  step.shuffle = fields.shuffle;
  place_implied_sources(op, fields);
  for (int index = 0; index < step.source_count; ++index) {
    Source& source = step.sources[index];
    source.type = op.sources[index];
    const bool is_last = index + 1 == step.source_count;
    if (is_last && (op.form == Form::with_constant || op.form == Form::with_mode)) {
      source.type = Type::u32;
      source.operand = op.form == Form::with_mode ? Operand{Bank::mode} : constant(op.constant);
      continue;
    }
    refuse_unclear_constant(decoder, fields.sources[index], index);
    source.operand = decoder.source(fields.sources[index], source.type);
    source.part = part_of(source.type, has_bit(fields.high_halves, index));
    if (is_16_bit(source.type) && !decoder.is_gfx9()) {
      decoder.reads.back().half = source.part.first == 0 ? Half::low : Half::high;
    }
    source.extends_sign = source.type == Type::i16;
    source.modify(has_bit(fields.absolute, index), has_bit(fields.negated, index));
  }
  bind_result(decoder, op, fields, step);
  bind_output_modifiers(decoder, op, fields, step);
  return step;
}

}  // namespace tw::sim
