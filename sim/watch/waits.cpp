#include "watch/waits.h"

#include <algorithm>

#include "base/failure.h"
#include "watch/report.h"

namespace tw::sim {

void Waits::check_operands(const Wave& wave, const Instruction& instruction) {
  constexpr std::array sources = {"", "memory", "LDS", "scalar memory"};
  for (const Operand& operand : instruction.reads) {
    for (int word = 0; operand.is_register() && word < operand.words; ++word) {
      const Ticket& ticket = tickets(operand)[word];
      const auto counter = static_cast<int>(ticket.counter);
      if (ticket.number > completed_[counter] && is_new_report(wave, "missing wait")) {
        report(wave, "missing wait",
               formatted("{} may not have arrived from {} yet", operand_text(operand),
                         sources[counter]));
      }
    }
  }
  if (instruction.counter == Counter::none) {
    return;
  }
  const Ticket ticket = {++issued_[static_cast<int>(instruction.counter)], instruction.counter};
  for (const Operand& operand : instruction.writes) {
    if (operand.is_register()) {
      std::fill_n(tickets(operand), operand.words, ticket);
    }
  }
  // The hardware's counters hold no more, so a wave stalls here.
  constexpr uint32_t deepest = 63;
  wait({.loads = deepest, .shared = deepest});
}

}  // namespace tw::sim
