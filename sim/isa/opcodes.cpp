#include "isa/opcodes.h"

namespace tw::sim {
namespace {

// Sorted by the name of the encoding.
constexpr Opcode opcodes[] = {
#include "isa/opcodes.inc"
};

}  // namespace

std::span<const Opcode> all_opcodes() {
  return opcodes;
}

std::string_view mnemonic(const Target& target, Encoding encoding, uint32_t number) {
  static const auto& by_encoding = *[] {
    auto* spans = new std::array<std::span<const Opcode>, static_cast<int>(Encoding::buffer) + 1>;
    for (const Opcode& opcode : opcodes) {
      auto& span = (*spans)[static_cast<int>(opcode.encoding)];
      span = {span.empty() ? &opcode : span.data(), span.size() + 1};
    }
    return spans;
  }();
  for (const Opcode& opcode : by_encoding[static_cast<int>(encoding)]) {
    if (opcode.numbers[static_cast<int>(target.chip)] == static_cast<int>(number)) {
      return opcode.name;
    }
  }
  return {};
}

}  // namespace tw::sim
