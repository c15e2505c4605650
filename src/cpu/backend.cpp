#include "cpu/backend.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <thread>

#include "core/error.h"
#include "cpu/matmul.h"

namespace tw::cpu {
namespace {

constexpr std::align_val_t alignment{256};

DeviceInfo describe_machine() {
  return {.name = "CPU",
          .target = "x86-64",
          .kernel_families = "portable",
          .processors = static_cast<int>(std::thread::hardware_concurrency()),
          .memory_bytes = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)),
          .cache_bytes = static_cast<uint64_t>(sysconf(_SC_LEVEL3_CACHE_SIZE))};
}

// Ops return when they are done, so the one stream has nothing to wait for.
class CpuBackend final : public Backend {
 public:
  [[nodiscard]] const DeviceInfo& describe() const override {
    static const DeviceInfo known = describe_machine();
    return known;
  }

  void* allocate(size_t bytes) override {
    void* buffer = bytes >> 62 == 0 ? operator new(bytes, alignment, std::nothrow) : nullptr;
    if (buffer == nullptr) {
      fail(TW_ERROR_MEMORY, "out of host memory: {} bytes were asked for", bytes);
    }
    return buffer;
  }
  void release(void* buffer) override { operator delete(buffer, alignment); }
  void copy(tw_stream /*stream*/, void* to, const void* from, size_t bytes) override {
    std::memcpy(to, from, bytes);
  }

  tw_stream create_stream() override { return nullptr; }
  void destroy_stream(tw_stream /*stream*/) override {}
  void synchronize(tw_stream /*stream*/) override {}

  Replay record(tw_stream /*stream*/, std::function<void()> work) override {
    return [work = std::move(work)] {
      const auto start = std::chrono::steady_clock::now();
      work();
      return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    };
  }

  const char* matmul(const Context& context, const Matmul& problem) override {
    return cpu::matmul(context, problem);
  }
  std::unique_ptr<PackedMatrix> pack(const Context& context, const Matrix& b, int64_t k,
                                     int64_t n) override {
    return cpu::pack(context, b, k, n);
  }
};

}  // namespace

Backend& backend() {
  static CpuBackend instance;
  return instance;
}

}  // namespace tw::cpu
