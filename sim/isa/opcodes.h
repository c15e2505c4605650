// The mnemonic of each opcode. Everything else in isa/ knows instructions by their mnemonics only.
#pragma once

#include <span>
#include <string_view>

#include "base/target.h"

namespace tw::sim {

enum class Encoding : uint8_t {
  sop1,
  sop2,
  sopc,
  sopk,
  sopp,
  smem,
  vop1,
  vop2,
  vopc,
  vop3,
  vop3p,
  vopd,
  ds,
  flat,
  global,
  scratch,
  buffer
};

struct Opcode {
  Encoding encoding;
  char name[40];  // not a pointer, which every process would have to relocate as it starts
  std::array<int16_t, targets.size()> numbers;
};

std::span<const Opcode> all_opcodes();

// Empty if the target has no such instruction.
std::string_view mnemonic(const Target& target, Encoding encoding, uint32_t number);

}  // namespace tw::sim
