// Finds registers that are read before the program has waited for the load that fills them.
#pragma once

#include <array>
#include <span>

#include "machine/instruction.h"

namespace tw::sim {

class Waits {
 public:
  // How many of each kind may still be under way after a wait.
  struct Limits {
    uint32_t loads = UINT32_MAX;
    uint32_t shared = UINT32_MAX;
    uint32_t scalar = UINT32_MAX;
  };

  void wait(const Limits& most) {
    settle(Counter::load, most.loads);
    settle(Counter::shared, most.shared);
    // Scalar loads come back in any order.
    if (most.scalar == 0) {
      settle(Counter::scalar, 0);
    }
  }

  // Before each instruction.
  void check(const Wave& wave, const Instruction& instruction) {
    if (instruction.counter != Counter::none || issued_ != completed_) {
      check_operands(wave, instruction);
    }
  }

 private:
  // The last instruction to write a register, as its number in its counter's queue.
  struct Ticket {
    uint32_t number = 0;
    Counter counter = Counter::none;
  };

  void settle(Counter counter, uint32_t most) {
    const auto index = static_cast<int>(counter);
    if (issued_[index] - completed_[index] > most) {
      completed_[index] = issued_[index] - most;
    }
  }

  std::span<Ticket> tickets(const Operand& operand);
  void check_operands(const Wave& wave, const Instruction& instruction);

  std::array<uint32_t, 4> issued_ = {};
  std::array<uint32_t, 4> completed_ = {};
  std::array<Ticket, 2 * reg::vector_room> vectors_ = {};  // for each half, which RDNA loads apart
  std::array<Ticket, reg::scalar_room> scalars_ = {};
};

}  // namespace tw::sim
