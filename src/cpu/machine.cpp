#include "cpu/machine.h"

#include <fmt/format.h>
#include <unistd.h>
#include <fstream>
#include <thread>

#include "cpu/families.h"

namespace tw::cpu {
namespace {

#if defined(__x86_64__)
constexpr const char* architecture = "x86-64";
#elif defined(__aarch64__)
constexpr const char* architecture = "arm64";
#else
constexpr const char* architecture = "other";
#endif

std::string model_name() {
  constexpr std::string_view key = "model name\t: ";
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) {
      return line.substr(key.size());
    }
  }
  return "CPU";
}

// The share that one core can use, or 0. On AMD's servers sysconf would give the whole socket's.
uint64_t last_level_cache_bytes() {
  uint64_t kibibytes = 0;
  for (const int index : {2, 3}) {
    std::ifstream(fmt::format("/sys/devices/system/cpu/cpu0/cache/index{}/size", index)) >>
        kibibytes;
  }
  return kibibytes << 10;
}

// The number after `key`, in a file that has a key and a number on each line.
std::optional<uint64_t> number_after(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) {
      return std::stoull(line.substr(key.size()));
    }
  }
  return std::nullopt;
}

}  // namespace

uint64_t available_memory() {
  const std::optional kibibytes = number_after("/proc/meminfo", "MemAvailable:");
  uint64_t bytes = kibibytes ? *kibibytes << 10 : describe_machine().memory_bytes;
  if (uint64_t limit = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> limit) {
    const uint64_t used = number_after("/sys/fs/cgroup/memory.stat", "anon ").value_or(0);
    bytes = std::min(bytes, limit - std::min(used, limit));
  }
  return bytes;
}

DeviceInfo describe_machine() {
  return {.name = model_name(),
          .target = architecture,
          .kernel_families = family_names(),
          .processors = static_cast<int>(std::thread::hardware_concurrency()),
          .memory_bytes = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)),
          .cache_bytes = last_level_cache_bytes()};
}

}  // namespace tw::cpu
