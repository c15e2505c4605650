#include "base/failure.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <mutex>

#include "base/settings.h"

namespace tw::sim {

std::string format_list(fmt::string_view format, fmt::format_args arguments) {
  return fmt::vformat(format, arguments);
}

void print_error(const std::string& text) {
  std::fwrite(text.data(), 1, text.size(), stderr);
}

void record_failure(const std::string& message) {
  const std::string text = "tilewright sim: " + message + "\n";
  print_error(text);
  const int file = open(settings().failures.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  if (file >= 0) {
    [[maybe_unused]] const ssize_t written = write(file, text.data(), text.size());
    close(file);
  }
}

void end_process(const std::string& message) {
  static std::mutex first_caller;
  first_caller.lock();
  record_failure(message);
  std::fflush(stdout);
  // HIP's destructors would wait for the kernel that failed.
  _exit(exit_kernel_bug);
}

}  // namespace tw::sim
