// Runs a program so that, from outside, this process seems to be that program.
#pragma once

#include <string>
#include <vector>

namespace tw::cli {

// Gives the program's wait status. Until then, signals that are sent to us go on to it.
int run_program(std::vector<std::string> command);

// With the same exit code, or by the same signal.
[[noreturn]] void end_like(int status);

}  // namespace tw::cli
