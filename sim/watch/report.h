// Messages about a kernel: what is wrong, then where.
#pragma once

#include <string>
#include <string_view>

#include "machine/wave.h"

namespace tw::sim {

constexpr int first_active_lane = -1;

// An instruction gets one report of each kind, so ask before wording another.
bool is_new_report(const Wave& wave, std::string_view kind, const Instruction* earlier = nullptr);

// The kernel goes on. With `earlier`, that one is at fault, and the current one uses its result.
void report(const Wave& wave, std::string_view kind, const std::string& detail,
            int lane = first_active_lane, const Instruction* earlier = nullptr);

[[noreturn]] void stop_kernel(const Wave& wave, const std::string& reason,
                              int lane = first_active_lane);

std::string operand_text(const Operand& operand);

// The mnemonic, the results and the sources, implied ones included.
std::string instruction_text(const Instruction& instruction);

std::string demangled(const std::string& name);

}  // namespace tw::sim
