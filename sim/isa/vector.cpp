// The encodings of vector ALU instructions. Each reads its fields into Fields, which with a LaneOp
// make a VectorStep.
#include "isa/vector_step.h"

namespace tw::sim {
namespace {

using Form = LaneOp::Form;
using Rest = VectorStep::Rest;

constexpr u32 first_vector = Decoder::first_vector_code;
constexpr Part high_half = {16, 16};

struct Fields {
  std::array<u32, max_sources> sources = {0, 0, reg::vcc, reg::vcc};  // operand codes
  u32 result = 0;                                                     // a register number
  u32 carry = reg::vcc;
  u32 high_halves = 0;  // a bit for each source, and bit 3 for the result
  u32 absolute = 0;
  u32 negated = 0;
  bool clamps = false;
  u32 scale = 0;
  bool is_scalar = false;
  std::shared_ptr<const Shuffle> shuffle;
};

Part part_of(Type type, bool is_high) {
  if (is_16_bit(type)) {
    return is_high ? high_half : Part{0, 16};
  }
  return type == Type::u8 ? Part{0, 8} : Part{};
}

// On gfx9 the ops that gfx8 had still zero the other half of a 16-bit result's register.
Rest rest_of_result(const Decoder& decoder, const Fields& fields) {
  constexpr u32 first_vop3_only = 0x1c0;
  const bool has_short_form = decoder.encoding != Encoding::vop3p &&
                              decoder.opcode < first_vop3_only && !decoder.name_has("v_mad") &&
                              !decoder.name_has("v_mac");
  const bool is_old = decoder.is_gfx9() && (has_short_form || decoder.name_has("legacy"));
  return is_old && !has_bit(fields.high_halves, 3) ? Rest::zeroed : Rest::kept;
}

void place_implied_sources(const LaneOp& op, Fields& fields) {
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

void bind_result(Decoder& decoder, const LaneOp& op, const Fields& fields, VectorStep& step) {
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

void bind_output_modifiers(const Decoder& decoder, const LaneOp& op, const Fields& fields,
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

VectorStep bind(Decoder& decoder, const LaneOp& op, Fields fields) {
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
    source.operand = decoder.source(fields.sources[index], source.type);
    source.part = part_of(source.type, has_bit(fields.high_halves, index));
    source.extends_sign = source.type == Type::i16;
    source.modify(has_bit(fields.absolute, index), has_bit(fields.negated, index));
  }
  bind_result(decoder, op, fields, step);
  bind_output_modifiers(decoder, op, fields, step);
  return step;
}

// In the short encodings of RDNA, the top bit of a 16-bit operand's register number picks a half.
void split_half_registers(const LaneOp& op, Fields& fields) {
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
VectorStep bind_sub_words(Decoder& decoder, const LaneOp& op, Fields fields) {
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
  Fields fields;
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

// What VOP3 and VOP3P have in common.
Fields long_fields(Decoder& decoder) {
  Fields fields;
  fields.sources = {decoder.bits(32, 9), decoder.bits(41, 9), decoder.bits(50, 9), reg::vcc};
  fields.result = decoder.bits(0, 8);
  fields.clamps = decoder.bit(15);
  fields.negated = decoder.bits(61, 3);
  fields.shuffle = decode_shuffle(decoder, fields.sources[0]);
  return fields;
}

VectorStep bind_long(Decoder& decoder, LaneOp op) {
  Fields fields = long_fields(decoder);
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

u32 high_selectors(const Decoder& decoder) {
  return decoder.bits(59, 2) | decoder.bits(14, 1) << 2;
}

// The op runs twice, for the low and the high half of the result.
Decoded decode_packed(Decoder& decoder, const LaneOp& op) {
  std::array<Fields, 2> halves;
  if (decoder.encoding == Encoding::vop2) {
    halves[0].sources = {decoder.bits(0, 9), first_vector + decoder.bits(9, 8)};
    halves[0].result = decoder.bits(17, 8);
    halves[1] = halves[0];
    halves[1].high_halves = 15;
  } else {
    halves[0] = halves[1] = long_fields(decoder);
    halves[0].high_halves = decoder.bits(11, 3);
    halves[1].high_halves = high_selectors(decoder) | 8;
    halves[1].negated = decoder.bits(8, 3);
  }
  if (decoder.name == "v_pk_mov_b32") {
    halves[1].sources[0] = halves[0].sources[1];
    halves[1].high_halves = decoder.bits(12, 1);
  }
  // The halves of 32-bit operands are whole registers.
  if (!is_16_bit(op.result)) {
    ++halves[1].result;
    for (Fields& fields : halves) {
      for_each_lane(fields.high_halves & 7, [&](int index) {
        u32& code = fields.sources[index];
        code += code < reg::null || code >= first_vector ? 1 : 0;
      });
    }
  }
  VectorStep low = bind(decoder, op, halves[0]);
  VectorStep high = bind(decoder, op, halves[1]);
  low.rest = high.rest = Rest::kept;
  return make_steps(low, high);
}

// v_fma_mix: each source is an f32, or either half of a register as an f16.
VectorStep bind_mixed(Decoder& decoder, LaneOp op) {
  Fields fields = long_fields(decoder);
  fields.absolute = decoder.bits(8, 3);
  fields.high_halves = decoder.bits(11, 3) | (decoder.name_has("mixhi") ? 8 : 0);
  for_each_lane(high_selectors(decoder), [&](int index) { op.sources[index] = Type::f16; });
  return bind(decoder, op.giving(decoder.name.ends_with("f16") ? Type::f16 : Type::f32), fields);
}

// Dot products and moves of accumulators.
VectorStep bind_unpacked(Decoder& decoder, LaneOp op) {
  Fields fields = long_fields(decoder);
  fields.sources[0] += decoder.name_has("accvgpr_read") ? reg::accumulators : 0;
  fields.result += decoder.name_has("accvgpr_write") ? reg::accumulators : 0;
  if (decoder.name_has("_iu")) {
    op.constant = std::exchange(fields.negated, 0);
  }
  VectorStep step = bind(decoder, op, fields);
  if (decoder.name.starts_with("v_dot2")) {
    if (decoder.bits(11, 2) != 0 || decoder.bits(59, 2) != 3) {
      stop("{} with op_sel is not simulated", decoder.name);
    }
    for (int index = 0; index < 2; ++index) {
      step.sources[index].flipped = decoder.bits(61 + index, 1) << 15 | decoder.bits(8 + index, 1)
                                                                            << 31;
    }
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
    Fields fields;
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
  Fields fields;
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
  if (decoder.name.starts_with("v_pk_")) {
    return decode_packed(decoder, *op);
  }
  if (decoder.name.starts_with("s_")) {
    return make_step(bind_scalar(decoder, *op));
  }
  if (decoder.encoding == Encoding::vop3p) {
    return make_step(decoder.name_has("_mix") ? bind_mixed(decoder, *op)
                                              : bind_unpacked(decoder, *op));
  }
  const VectorStep step =
      decoder.encoding == Encoding::vop3 ? bind_long(decoder, *op) : bind_short(decoder, *op);
  if (decoder.name_has("movrel")) {
    return make_relative_step(step, decoder.name_has("movrels"), decoder.name_has("d_b32"));
  }
  return make_step(step);
}

}  // namespace tw::sim
