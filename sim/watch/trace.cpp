#include "watch/trace.h"

#include <algorithm>

#include "base/failure.h"
#include "machine/work_group.h"
#include "watch/report.h"

namespace tw::sim {
namespace {

std::string values(const Wave& wave, const Operand& one) {
  if (!one.is_vector()) {
    return formatted(" {:08x}", wave.scalars[one.index]);
  }
  const Row& row = wave.vectors[one.index];
  if (std::count(row.lanes, row.lanes + wave.lanes, row[0]) == wave.lanes) {
    return formatted(" {:08x} in all lanes", row[0]);
  }
  std::string text;
  for (int lane = 0; lane < wave.lanes; ++lane) {
    text += formatted(" {:08x}", row[lane]);
  }
  return text;
}

}  // namespace

void trace(const Wave& wave, const Instruction& instruction) {
  std::string text =
      formatted("{:#x}: {:<60} exec {:0{}x} scc {:d}\n",
                instruction.address - wave.group->dispatch.code.base(),
                instruction_text(instruction), wave.exec(), wave.lanes / 4, wave.scc);
  for (const Operand& operand : instruction.writes) {
    for (int word = 0; operand.is_register() && word < operand.words; ++word) {
      const Operand one = {operand.bank, 1, static_cast<uint16_t>(operand.index + word)};
      text += formatted("    {} ={}\n", operand_text(one), values(wave, one));
    }
  }
  print_error(text);
}

}  // namespace tw::sim
