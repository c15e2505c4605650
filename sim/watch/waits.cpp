#include "watch/waits.h"

#include <algorithm>

#include "base/failure.h"
#include "base/settings.h"
#include "watch/report.h"

namespace tw::sim {

std::span<Waits::Ticket> Waits::tickets(const Operand& operand) {
  if (!operand.is_vector()) {
    return {&scalars_[operand.index], operand.is_register() ? operand.words : size_t{0}};
  }
  Ticket* first = &vectors_[2 * operand.index + (operand.half == Half::high ? 1 : 0)];
  return {first, operand.half == Half::none ? size_t{2} * operand.words : 1};
}

void Waits::check_operands(const Wave& wave, const Instruction& instruction) {
  constexpr std::array sources = {"", "memory", "LDS", "scalar memory"};
  for (const Operand& operand : instruction.reads) {
    for (const Ticket& ticket : tickets(operand)) {
      const auto counter = static_cast<int>(ticket.counter);
      if (ticket.number > completed_[counter] && is_new_report(wave, "missing wait")) {
        report(wave, "missing wait",
               formatted("{} may not have arrived from {} yet", operand_text(operand),
                         sources[counter]));
      }
    }
  }
  // A flat access takes a place in the LDS queue too. On RDNA it leaves in turn, and compilers
  // count on that.
  if (instruction.unit == Unit::memory && instruction.name.starts_with("flat_") &&
      settings().target.generation > 9) {
    ++issued_[static_cast<int>(Counter::shared)];
  }
  if (instruction.counter == Counter::none) {
    return;
  }
  const Ticket ticket = {++issued_[static_cast<int>(instruction.counter)], instruction.counter};
  for (const Operand& operand : instruction.writes) {
    std::ranges::fill(tickets(operand), ticket);
  }
  // The hardware's counters hold no more, so a wave stalls here.
  constexpr uint32_t deepest = 63;
  wait({.loads = deepest, .shared = deepest});
}

}  // namespace tw::sim
