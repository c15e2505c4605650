// This process, and the programs that it starts. Text is UTF-8 on Windows, and any bytes elsewhere.
#pragma once

#include <cstdio>
#include <filesystem>
#include <string>
#include <vector>

namespace tw::os {

// For a program's main(): returns its arguments, less its name, and makes its standard streams
// pass UTF-8 through unchanged.
std::vector<std::string> start_program(int argc, char** argv);

std::filesystem::path program_path();

// Empty if it is not set.
std::string environment(const char* name);
void set_environment(const char* name, const std::string& value);

bool is_terminal(std::FILE* stream);

// The signals by which a user or a shell asks a program to end.
std::vector<int> stop_signals();

// Runs a program from PATH in this one's place, with no shell between. Throws std::system_error if
// it cannot be started.
[[noreturn]] void become(const std::vector<std::string>& command);

// Has each forked child call `handler`. Returns false if it could not be registered.
bool on_fork(void (*handler)());

// Whether this is a forked child that has started no new program. Only Linux can tell.
bool was_forked();

// Has this forked child killed when its parent ends. The tuner needs it, so Windows has none.
void end_with_parent();

}  // namespace tw::os
