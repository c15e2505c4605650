// What Linux does in its own way.
#include <sys/auxv.h>
#include <sys/prctl.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <optional>
#include <sstream>

#include "os/machine.h"
#include "os/process.h"

namespace tw::os {
namespace {

// What follows `key` on the first line that starts with it.
std::optional<std::string> text_after(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) {
      return line.substr(key.size());
    }
  }
  return std::nullopt;
}

}  // namespace

std::string processor_name() {
  if (const std::optional name = text_after("/proc/cpuinfo", "model name\t: ")) {
    return *name;
  }
  // An Arm core has only numbers. They keep one core's tuned picks apart from another's.
  const std::optional maker = text_after("/proc/cpuinfo", "CPU implementer\t: ");
  const std::optional part = text_after("/proc/cpuinfo", "CPU part\t: ");
  return maker && part ? "Arm " + *maker + ":" + *part : "";
}

// On AMD's servers sysconf would give the whole socket's.
uint64_t cache_bytes() {
  uint64_t kibibytes = 0;
  for (const std::string index : {"2", "3"}) {
    std::ifstream("/sys/devices/system/cpu/cpu0/cache/index" + index + "/size") >> kibibytes;
  }
  return kibibytes << 10;
}

uint64_t available_memory() {
  const std::optional kibibytes = text_after("/proc/meminfo", "MemAvailable:");
  uint64_t bytes = kibibytes ? std::stoull(*kibibytes) << 10 : memory_bytes();
  if (uint64_t limit = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> limit) {
    const uint64_t used =
        std::stoull(text_after("/sys/fs/cgroup/memory.stat", "anon ").value_or("0"));
    bytes = std::min(bytes, limit - std::min(used, limit));
  }
  return bytes;
}

ArmFeatures arm_features() {
#ifdef __aarch64__
  return {.dotprod = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0,
          .i8mm = (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0,
          .bf16 = (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0};
#else
  return {};
#endif
}

std::filesystem::path program_path() {
  return std::filesystem::read_symlink("/proc/self/exe");
}

bool was_forked() {
  constexpr unsigned forked_without_exec = 0x40;  // PF_FORKNOEXEC
  std::string status;
  std::getline(std::ifstream("/proc/self/stat"), status, '\0');
  // The flags are the seventh field after the program's name, which may itself hold anything.
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  std::string skipped;
  for (int index = 0; index < 6; ++index) {
    fields >> skipped;
  }
  unsigned flags = 0;
  fields >> flags;
  return (flags & forked_without_exec) != 0;
}

void end_with_parent() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
}

}  // namespace tw::os
