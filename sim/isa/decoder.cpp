#include "isa/decoder.h"

#include <algorithm>

#include "machine/wave.h"

namespace tw::sim {
namespace {

// How to know an encoding by its first word. The first row that fits counts.
struct Format {
  int first_generation;
  int last_generation;
  uint32_t mask;
  uint32_t pattern;
  Encoding encoding;
  int opcode_position;
  int opcode_bits;
  int word_count;

  [[nodiscard]] bool is_in(const Target& target) const {
    return first_generation <= target.generation && target.generation <= last_generation;
  }
};

constexpr Format formats[] = {
    {9, 12, 0xff800000, 0xbe800000, Encoding::sop1, 8, 8, 1},
    {9, 12, 0xff800000, 0xbf000000, Encoding::sopc, 16, 7, 1},
    {9, 12, 0xff800000, 0xbf800000, Encoding::sopp, 16, 7, 1},
    {9, 12, 0xf0000000, 0xb0000000, Encoding::sopk, 23, 5, 1},
    {9, 12, 0xc0000000, 0x80000000, Encoding::sop2, 23, 7, 1},
    {9, 12, 0xfe000000, 0x7e000000, Encoding::vop1, 9, 8, 1},
    {9, 12, 0xfe000000, 0x7c000000, Encoding::vopc, 17, 8, 1},
    {9, 12, 0x80000000, 0x00000000, Encoding::vop2, 25, 6, 1},
    {9, 9, 0xfc000000, 0xc0000000, Encoding::smem, 18, 8, 2},
    {9, 9, 0xff800000, 0xd3800000, Encoding::vop3p, 16, 7, 2},
    {9, 9, 0xfc000000, 0xd0000000, Encoding::vop3, 16, 10, 2},
    {9, 9, 0xfc000000, 0xd8000000, Encoding::ds, 17, 8, 2},
    {9, 9, 0xfc00c000, 0xdc000000, Encoding::flat, 18, 7, 2},
    {9, 9, 0xfc00c000, 0xdc004000, Encoding::scratch, 18, 7, 2},
    {9, 9, 0xfc00c000, 0xdc008000, Encoding::global, 18, 7, 2},
    {9, 9, 0xfc000000, 0xe0000000, Encoding::buffer, 18, 7, 2},
    {11, 12, 0xff000000, 0xcc000000, Encoding::vop3p, 16, 7, 2},
    {11, 12, 0xfc000000, 0xd4000000, Encoding::vop3, 16, 10, 2},
    {11, 12, 0xfc000000, 0xc8000000, Encoding::vopd, 22, 4, 2},
    {11, 12, 0xfc000000, 0xd8000000, Encoding::ds, 18, 8, 2},
    {11, 11, 0xfc000000, 0xf4000000, Encoding::smem, 18, 8, 2},
    {11, 11, 0xfc030000, 0xdc000000, Encoding::flat, 18, 7, 2},
    {11, 11, 0xfc030000, 0xdc010000, Encoding::scratch, 18, 7, 2},
    {11, 11, 0xfc030000, 0xdc020000, Encoding::global, 18, 7, 2},
    {11, 11, 0xfc000000, 0xe0000000, Encoding::buffer, 18, 8, 2},
    {12, 12, 0xfc000000, 0xf4000000, Encoding::smem, 13, 6, 2},
    {12, 12, 0xff000000, 0xec000000, Encoding::flat, 14, 8, 3},
    {12, 12, 0xff000000, 0xed000000, Encoding::scratch, 14, 8, 3},
    {12, 12, 0xff000000, 0xee000000, Encoding::global, 14, 8, 3},
    {12, 12, 0xfc000000, 0xc4000000, Encoding::buffer, 14, 8, 3},
};

void identify(Decoder& decoder) {
  for (const Format& format : formats) {
    if (format.is_in(decoder.target) && (decoder.words[0] & format.mask) == format.pattern) {
      decoder.encoding = format.encoding;
      decoder.word_count = format.word_count;
      decoder.opcode = decoder.bits(format.opcode_position, format.opcode_bits);
      decoder.name = mnemonic(decoder.target, format.encoding, decoder.opcode);
      return;
    }
  }
}

Decoded decode_known(Decoder& decoder) {
  identify(decoder);
  if (decoder.name.empty()) {
    stop("unknown instruction {:08x} {:08x} for {}", decoder.words[0], decoder.words[1],
         decoder.target.name);
  }
  for (const auto family :
       {decode_scalar_memory, decode_memory, decode_control, decode_scalar, decode_cross_lane,
        decode_matrix, decode_scaled_conversion, decode_vector}) {
    if (Decoded instruction = family(decoder)) {
      return instruction;
    }
  }
  stop("the instruction {} is not simulated", decoder.name);
}

Role role_of(const Decoder& decoder) {
  if (decoder.name_has("movrel")) {
    return Role::indexes_registers;
  }
  const bool is_crossbar = decoder.name_has("permute") || decoder.name_has("swizzle");
  const bool is_arithmetic =
      decoder.unit == Unit::scalar || decoder.unit == Unit::vector || decoder.unit == Unit::matrix;
  return is_arithmetic || is_crossbar ? Role::computes : Role::acts;
}

// Codes 240 to 248. The last is 1 / 2 pi.
uint64_t float_constant(uint32_t index, Type type) {
  constexpr std::array values = {0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, 0x1.45f306dc9c882p-3};
  if (is_64_bit(type)) {
    return bit_cast<uint64_t>(values[index]);
  }
  const auto value = static_cast<float>(values[index]);
  const bool is_f16 = type == Type::f16 || type == Type::f16_bits || type == Type::f16_pair;
  return is_f16 ? to_f16(value) : bit_cast<uint32_t>(value);
}

}  // namespace

Operand Decoder::scalar(uint32_t code, int count) const {
  constexpr uint32_t other_m0 = 125;
  if (code == (is_gfx9() ? other_m0 : reg::m0)) {
    code = reg::null;
  } else if (code == other_m0) {
    code = reg::m0;
  }
  return {Bank::scalar, static_cast<uint8_t>(count), static_cast<uint16_t>(code)};
}

Operand Decoder::scalar_source(uint32_t code, int count) {
  const Operand operand = scalar(code, count);
  return reads.emplace_back(operand.is_register() ? operand : Operand{});
}

Operand Decoder::scalar_result(uint32_t code, int count) {
  return writes.emplace_back(scalar(code % reg::null, count));
}

Operand Decoder::vector_source(uint32_t index, int count) {
  return reads.emplace_back(
      Operand{Bank::vector, static_cast<uint8_t>(count), static_cast<uint16_t>(index)});
}

Operand Decoder::vector_result(uint32_t index, int count) {
  return writes.emplace_back(
      Operand{Bank::vector, static_cast<uint8_t>(count), static_cast<uint16_t>(index)});
}

Operand Decoder::special(uint32_t code, Type type) {
  if (code <= 208) {
    return constant(code <= 192 ? code - 128 : uint64_t{192} - code);
  }
  if (code >= 240 && code <= 248) {
    return constant(float_constant(code - 240, type));
  }
  if (code >= 235 && code <= 238) {
    const uint64_t base = uint64_t{code < 237 ? shared_aperture : private_aperture} << 32;
    return constant(code % 2 == 1 ? base : base | ~0U);
  }
  if (code >= 251 && code <= 253) {
    return {std::array{Bank::vcc_is_zero, Bank::exec_is_zero, Bank::scc}[code - 251]};
  }
  if (code != literal_code) {
    stop("operand code {} of {} is not simulated", code, name);
  }
  has_literal = true;
  const uint64_t literal = words[word_count];
  if (type == Type::i64) {
    return constant(static_cast<int32_t>(literal));
  }
  return constant(type == Type::f64 ? literal << 32 : literal);
}

Operand Decoder::source(uint32_t code, Type type) {
  const int count = words_of(type);
  if (code >= first_vector_code) {
    return vector_source(code - first_vector_code, count);
  }
  if (code < reg::null) {
    return scalar_source(code, count);
  }
  Operand operand = special(code, type);
  operand.words = count;
  operand.value &= low_bits<uint64_t>(32 * count);
  return reads.emplace_back(operand);
}

Decoded make_nothing() {
  return make([](Wave&) {});
}

std::string replaced(std::string_view name, std::string_view from, std::string_view to) {
  std::string result(name);
  const size_t position = name.find(from);
  return position == std::string_view::npos ? result : result.replace(position, from.size(), to);
}

Decoded decode(const Target& target, int lanes, const CodeWords& words) {
  Decoder decoder(target, lanes, words);
  Decoded instruction;
  try {
    instruction = decode_known(decoder);
    instruction->reads = std::move(decoder.reads);
    instruction->writes = std::move(decoder.writes);
    instruction->size = 4 * (decoder.word_count + (decoder.has_literal ? 1 : 0));
  } catch (const Stop& reason) {
    instruction = make([reason](Wave&) { throw Stop(reason); });
    instruction->size = 0;
  }
  instruction->name = decoder.name.empty() ? "?" : decoder.name;
  instruction->unit = decoder.unit;
  instruction->counter = decoder.counter;
  instruction->role = role_of(decoder);
  return instruction;
}

bool is_simulated(const Target& target, const Opcode& opcode) {
  const Format& format = *std::ranges::find_if(formats, [&](const Format& candidate) {
    return candidate.is_in(target) && candidate.encoding == opcode.encoding;
  });
  CodeWords words = {format.pattern | opcode.numbers[static_cast<int>(target.chip)]
                                          << format.opcode_position};
  if (opcode.encoding == Encoding::vop3p) {
    words[1] = 3 << 27;                                        // high halves for the high half
    words[2] = format.pattern | 45 << format.opcode_position;  // what follows v_mfma_ld_scale
  } else if (std::string_view(opcode.name).starts_with("s_barrier_")) {
    words[0] |= opcode.encoding == Encoding::sopp ? 0xffff : 193;  // the work-group's barrier
  }
  return decode(target, target.lanes, words)->size != 0;
}

}  // namespace tw::sim
