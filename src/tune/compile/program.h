// Other programs: compilers and assemblers.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace tw::tune {

// No shell comes between, and the program's messages go to stderr. Fails unless it succeeds;
// `advice` says what to do if it is missing or too old.
void run_program(std::vector<std::string> command, std::string_view advice);

// ROCm's own clang if there is one, else the newest on the PATH. Fails with where to get one.
std::string find_amd_clang();

// Lacks only its input and output. `target` may have features: "gfx942:xnack+".
std::vector<std::string> amd_assembler_command(const std::string& clang, const std::string& target);

}  // namespace tw::tune
