// A LaneOp with its operands and modifiers: what every vector ALU encoding decodes to.
#pragma once

#include <optional>

#include "isa/lane_op.h"

namespace tw::sim {

// The bits of a register that an operand takes.
struct Part {
  uint8_t first = 0;
  uint8_t count = 32;
};

struct Source {
  Operand operand;
  Type type = Type::none;
  Part part;
  bool extends_sign = false;
  uint32_t cleared = 0;  // by abs and neg: bits of the part, or of a 64-bit value's high word
  uint32_t flipped = 0;
  bool is_plain = false;  // needs none of the above

  void modify(bool absolute, bool negated);
};

// Which lane each lane takes its first source from (DPP).
struct Shuffle {
  std::array<int8_t, max_lanes> from = {};  // -1: none
  LaneMask enabled = ~LaneMask{0};
  bool reads_inactive = false;
  bool fills_zero = false;  // a lane with no source takes 0, where it would otherwise sit out
};

struct VectorStep {
  enum class Rest : uint8_t { zeroed, sign_extended, kept };

  Kernel kernel = nullptr;
  int source_count = 0;
  std::array<Source, max_sources> sources;
  std::shared_ptr<const Shuffle> shuffle;

  Operand result;
  Type type = Type::none;
  Part part;
  Rest rest = Rest::kept;  // of the result's register
  bool clamps = false;
  float scale = 1;
  std::optional<Operand> carry;
  bool sets_exec = false;
  bool is_plain = false;  // the kernel's result is the register's new value
};

Decoded make_step(VectorStep step);

// Both read their sources before either writes.
Decoded make_steps(VectorStep first, VectorStep second);

// Adds M0 to the register number of the source, the result, or both.
Decoded make_relative_step(VectorStep step, bool moves_source, bool moves_result);

// Null if the first source's code asks for no shuffle. Else it becomes that of the real source.
std::shared_ptr<const Shuffle> decode_shuffle(Decoder& decoder, uint32_t& code);

}  // namespace tw::sim
