// VOP3P: instructions on the two halves of their registers.
#include "isa/vector_fields.h"

namespace tw::sim {
namespace {

using Rest = VectorStep::Rest;

u32 high_selectors(const Decoder& decoder) {
  return decoder.bits(59, 2) | decoder.bits(14, 1) << 2;
}

// The op runs twice, for the low and the high half of the result.
Decoded decode_halves(Decoder& decoder, const LaneOp& op) {
  std::array<VectorFields, 2> halves;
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
    for (VectorFields& fields : halves) {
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
  VectorFields fields = long_fields(decoder);
  fields.absolute = decoder.bits(8, 3);
  fields.high_halves = decoder.bits(11, 3) | (decoder.name_has("mixhi") ? 8 : 0);
  for_each_lane(high_selectors(decoder), [&](int index) { op.sources[index] = Type::f16; });
  return bind(decoder, op.giving(decoder.name.ends_with("f16") ? Type::f16 : Type::f32), fields);
}

// Dot products and moves of accumulators.
VectorStep bind_unpacked(Decoder& decoder, LaneOp op) {
  VectorFields fields = long_fields(decoder);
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

}  // namespace

Decoded decode_packed(Decoder& decoder, const LaneOp& op) {
  if (decoder.name.starts_with("v_pk_")) {
    return decode_halves(decoder, op);
  }
  return make_step(decoder.name_has("_mix") ? bind_mixed(decoder, op) : bind_unpacked(decoder, op));
}

}  // namespace tw::sim
