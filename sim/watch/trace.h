#pragma once

#include "machine/wave.h"

namespace tw::sim {

// Prints an instruction that the wave has just run, and the registers that it wrote.
void trace(const Wave& wave, const Instruction& instruction);

}  // namespace tw::sim
