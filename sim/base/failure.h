// How the simulator says that something is wrong.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>

namespace tw::sim {

std::string format_list(fmt::string_view format, fmt::format_args arguments);

// As fmt::format, whose code is then compiled in only one file.
template <class... Arguments>
std::string formatted(fmt::format_string<const Arguments&...> format,
                      const Arguments&... arguments) {
  return format_list(format, fmt::make_format_args(arguments...));
}

// Something that cannot be simulated. Whoever catches it knows the kernel and address to add.
class Stop : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Arguments>
[[noreturn, gnu::cold, gnu::noinline]] void stop(fmt::format_string<Arguments...> format,
                                                 Arguments... arguments) {
  throw Stop(format_list(format, fmt::make_format_args(arguments...)));
}

// Writes to standard error in one piece.
void print_error(const std::string& text);

// Prints the message, and makes `tilewright sim` fail whatever this process goes on to do.
void record_failure(const std::string& message);

[[noreturn]] void end_process(const std::string& message);

}  // namespace tw::sim
