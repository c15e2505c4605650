#include "cpu/machine.h"

#include <unistd.h>

#include <algorithm>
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

// 0 if the system does not say.
uint64_t last_level_cache_bytes() {
#ifdef _SC_LEVEL3_CACHE_SIZE
  return std::max({sysconf(_SC_LEVEL3_CACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE), 0L});
#else
  return 0;
#endif
}

}  // namespace

DeviceInfo describe_machine() {
  return {.name = model_name(),
          .target = architecture,
          .kernel_families = family_names(),
          .processors = static_cast<int>(std::thread::hardware_concurrency()),
          .memory_bytes = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)),
          .cache_bytes = last_level_cache_bytes()};
}

}  // namespace tw::cpu
