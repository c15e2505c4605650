// The instructions of a code object, each decoded when a wave first reaches it.
#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>

#include "machine/instruction.h"

namespace tw::sim {

class Program {
 public:
  Program(std::span<const char> code, int lanes) : code_(code), lanes_(lanes) {}

  const Instruction& at(uint64_t address);

 private:
  std::span<const char> code_;
  int lanes_;
  std::mutex mutex_;
  std::unordered_map<uint64_t, std::unique_ptr<Instruction>> decoded_;
};

}  // namespace tw::sim
