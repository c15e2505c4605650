// What macOS does in its own way.
#include <mach-o/dyld.h>
#include <mach/mach.h>
#include <sys/sysctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <thread>

#include "os/machine.h"
#include "os/process.h"

namespace tw::os {
namespace {

// All zeros if the system has no such value. A number of 32 bits fills the low half of one of 64.
template <class Value = uint64_t>
Value system_value(const char* name) {
  Value value = {};
  size_t bytes = sizeof(value);
  return sysctlbyname(name, &value, &bytes, nullptr, 0) == 0 ? value : Value{};
}

}  // namespace

std::string processor_name() {
  return system_value<std::array<char, 256>>("machdep.cpu.brand_string").data();
}

uint64_t cache_bytes() {
  return std::max({system_value("hw.l3cachesize"), system_value("hw.l2cachesize"),
                   system_value("hw.perflevel0.l2cachesize")});
}

uint64_t available_memory() {
  static const host_t host = mach_host_self();
  vm_statistics64_data_t pages = {};
  mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
  if (host_statistics64(host, HOST_VM_INFO64, reinterpret_cast<host_info64_t>(&pages), &count) !=
      KERN_SUCCESS) {
    return memory_bytes();
  }
  return (uint64_t{pages.free_count} + pages.inactive_count) * vm_kernel_page_size;
}

ArmFeatures arm_features() {
  return {.dotprod = system_value("hw.optional.arm.FEAT_DotProd") != 0,
          .i8mm = system_value("hw.optional.arm.FEAT_I8MM") != 0,
          .bf16 = system_value("hw.optional.arm.FEAT_BF16") != 0};
}

std::filesystem::path program_path() {
  uint32_t bytes = 0;
  _NSGetExecutablePath(nullptr, &bytes);
  std::string path(bytes, '\0');
  _NSGetExecutablePath(path.data(), &bytes);
  return std::filesystem::canonical(path.c_str());
}

bool was_forked() {
  return false;
}

// An orphan gets another parent.
void end_with_parent() {
  std::thread([parent = getppid()] {
    while (getppid() == parent) {
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
    }
    kill(getpid(), SIGKILL);
  }).detach();
}

}  // namespace tw::os
