#include "machine/program.h"

#include <cstring>

#include "base/settings.h"
#include "isa/decoder.h"

namespace tw::sim {

const Instruction& Program::at(uint64_t address) {
  const uint64_t offset = address - reinterpret_cast<uint64_t>(code_.data());
  if (offset >= code_.size() || offset % 4 != 0) {
    stop("a jump to {:#x}, where there is no code", address);
  }
  const std::scoped_lock lock(mutex_);
  Decoded& instruction = decoded_[address];
  if (!instruction) {
    CodeWords words = {};
    std::memcpy(words.data(), &code_[offset], std::min(sizeof(words), code_.size() - offset));
    instruction = decode(settings().target, lanes_, words);
    instruction->address = address;
  }
  return *instruction;
}

}  // namespace tw::sim
