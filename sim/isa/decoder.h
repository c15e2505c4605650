// Turns machine code into an Instruction. decoder.cpp finds the encoding and the mnemonic, and
// hands over to a family's function, which reads its operands through the Decoder.
#pragma once

#include <memory>
#include <string>

#include "base/failure.h"
#include "base/numbers.h"
#include "base/simd.h"
#include "isa/opcodes.h"
#include "machine/instruction.h"

namespace tw::sim {

// What an operand holds. This decides its width, and the meaning of constants and modifiers.
enum class Type : uint8_t {
  none,
  u8,
  u16,
  i16,
  f16,
  f16_bits,  // left as it is, not widened
  u32,
  i32,
  f32,
  f16_pair,
  u64,
  i64,
  f64,
  mask  // a bit for each lane
};

constexpr bool is_16_bit(Type type) {
  return type == Type::u16 || type == Type::i16 || type == Type::f16 || type == Type::f16_bits;
}

constexpr bool is_64_bit(Type type) {
  return type == Type::u64 || type == Type::i64 || type == Type::f64;
}

using Decoded = std::unique_ptr<Instruction>;
using CodeWords = std::array<uint32_t, 4>;

class Decoder {
 public:
  static constexpr uint32_t literal_code = 255;
  static constexpr uint32_t first_vector_code = 256;

  Decoder(const Target& for_target, int wave_lanes, const CodeWords& code)
      : target(for_target), lanes(wave_lanes), words(code) {}

  // Bits are counted on from one word to the next.
  [[nodiscard]] uint32_t bits(int first, int count) const {
    return field(words[first / 32], first % 32, count);
  }
  [[nodiscard]] bool bit(int index) const { return bits(index, 1) != 0; }
  [[nodiscard]] int32_t signed_bits(int first, int count) const {
    return signed_field(words[first / 32], first % 32, count);
  }

  [[nodiscard]] bool is_gfx9() const { return target.generation == 9; }
  [[nodiscard]] bool name_has(std::string_view part) const {
    return name.find(part) != std::string_view::npos;
  }
  [[nodiscard]] int words_of(Type type) const {
    return is_64_bit(type) || (type == Type::mask && lanes == 64) ? 2 : 1;
  }

  // Each of these also notes the operand among the instruction's reads or writes.
  Operand source(uint32_t code, Type type);
  Operand scalar_source(uint32_t code, int count);
  Operand scalar_result(uint32_t code, int count);
  Operand vector_source(uint32_t index, int count);
  Operand vector_result(uint32_t index, int count);

  const Target& target;
  int lanes;
  CodeWords words;
  Encoding encoding = {};
  uint32_t opcode = 0;
  std::string_view name;
  int word_count = 1;  // without a literal
  bool has_literal = false;
  Unit unit = Unit::scalar;
  Counter counter = Counter::none;
  std::vector<Operand> reads;
  std::vector<Operand> writes;

 private:
  [[nodiscard]] Operand scalar(uint32_t code, int count) const;
  [[nodiscard]] Operand special(uint32_t code, Type type);
};

inline Operand constant(uint64_t value) {
  return {.value = value};
}

template <class Plan>
struct Planned final : Instruction {
  explicit Planned(Plan&& given) : plan(std::move(given)) {}

  static void run(Wave& wave, const Instruction& self) {
    static_cast<const Planned&>(self).plan(wave);
  }

  Plan plan;
};

// An instruction that calls `plan(wave)`.
template <class Plan>
Decoded make(Plan plan) {
  Decoded instruction(new Planned<Plan>(std::move(plan)));
  instruction->execute = Planned<Plan>::run;
  return instruction;
}

// The same, for a plan whose loops over lanes are worth compiling for each instruction set.
template <class Plan>
Decoded make_vectorized(Plan plan) {
  Decoded instruction(new Planned<Plan>(std::move(plan)));
  instruction->execute = vectorized<Planned<Plan>::run>();
  return instruction;
}

Decoded make_nothing();

// `name` with the first `from` replaced, if it has one.
std::string replaced(std::string_view name, std::string_view from, std::string_view to);

// The families. Each gives null for an instruction that is not its own.
Decoded decode_control(Decoder& decoder);
Decoded decode_scalar(Decoder& decoder);
Decoded decode_scalar_memory(Decoder& decoder);
Decoded decode_cross_lane(Decoder& decoder);
Decoded decode_matrix(Decoder& decoder);
Decoded decode_scaled_conversion(Decoder& decoder);
Decoded decode_vector(Decoder& decoder);
Decoded decode_memory(Decoder& decoder);

// Never fails: what cannot be simulated gives an instruction that stops the wave that reaches it.
Decoded decode(const Target& target, int lanes, const CodeWords& words);

// With the plainest operands.
bool is_simulated(const Target& target, const Opcode& opcode);

}  // namespace tw::sim
