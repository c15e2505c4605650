// Each encoding of a vector ALU instruction is read into VectorFields, which with a LaneOp make a
// VectorStep.
#pragma once

#include "isa/vector_step.h"

namespace tw::sim {

constexpr u32 first_vector = Decoder::first_vector_code;

struct VectorFields {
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

// The bits of a register that hold a value of this type.
Part part_of(Type type, bool is_high);

// What VOP3 and VOP3P have in common.
VectorFields long_fields(Decoder& decoder);

VectorStep bind(Decoder& decoder, const LaneOp& op, VectorFields fields);

// For VOP3P, and the one packed instruction in VOP2.
Decoded decode_packed(Decoder& decoder, const LaneOp& op);

}  // namespace tw::sim
