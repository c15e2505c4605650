#include "cpu/backend.h"

#include <chrono>
#include <cstring>
#include <thread>

#include "cpu/attention/attention.h"
#include "cpu/conv/conv.h"
#include "cpu/families.h"
#include "cpu/linear/linear.h"
#include "cpu/matmul/general.h"
#include "cpu/matmul/matmul.h"
#include "cpu/matmul/tuned.h"
#include "cpu/memory.h"
#include "cpu/rows/rows.h"
#include "cpu/sample.h"
#include "os/machine.h"
#include "select/tuned_matmul.h"

namespace tw::cpu {
namespace {

#if defined(TW_X86_64)
constexpr const char* architecture = "x86-64";
#elif defined(__aarch64__) || defined(_M_ARM64)
constexpr const char* architecture = "arm64";
#else
constexpr const char* architecture = "other";
#endif

DeviceInfo describe_machine() {
  const std::string name = os::processor_name();
  return {.name = name.empty() ? "CPU" : name,
          .target = architecture,
          .kernel_families = family_names(),
          .processors = static_cast<int>(std::thread::hardware_concurrency()),
          .memory_bytes = os::memory_bytes(),
          .cache_bytes = os::cache_bytes()};
}

// Ops return when they are done, so the one stream has nothing to wait for.
class CpuBackend final : public Backend {
 public:
  [[nodiscard]] const DeviceInfo& describe() const override {
    static const DeviceInfo known = describe_machine();
    return known;
  }

  uint64_t free_memory() override { return os::available_memory(); }
  std::shared_ptr<void> allocate_mapped(size_t bytes) override { return allocate_memory(bytes); }
  void* allocate(size_t bytes) override { return allocate_memory(bytes).release(); }
  void release(void* buffer) override { FreeMemory()(buffer); }
  void copy(tw_stream /*stream*/, void* to, const void* from, size_t bytes) override {
    std::memcpy(to, from, bytes);
  }

  tw_stream create_stream() override { return nullptr; }
  void destroy_stream(tw_stream /*stream*/) override {}
  void synchronize(tw_stream /*stream*/) override {}
  Wait mark(tw_stream /*stream*/) override {
    return [] {};
  }

  Graph capture(tw_stream /*stream*/, std::function<void()> work) override { return work; }
  Replay record(tw_stream /*stream*/, std::function<void()> work) override {
    return [work = std::move(work)] {
      const auto start = std::chrono::steady_clock::now();
      work();
      return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    };
  }

  const char* matmul(const Context& context, const Matmul& problem) override {
    const char* tuned =
        context.kernel.empty() && select::consults_tuned_picks()
            ? tuned_matmul(context, describe().name, GeneralMatmul::of(problem), true)
            : nullptr;
    return tuned != nullptr ? tuned : cpu::matmul(context, problem);
  }
  const char* general_matmul(const Context& context, const GeneralMatmul& problem) override {
    const char* tuned = context.kernel.empty() && select::consults_tuned_picks()
                            ? tuned_matmul(context, describe().name, problem, false)
                            : nullptr;
    return tuned != nullptr ? tuned : cpu::general_matmul(context, problem);
  }
  std::unique_ptr<PackedMatrix> pack(const Context& context, const Matrix& b, int64_t k,
                                     int64_t n) override {
    return cpu::pack(context, b, k, n);
  }

  std::unique_ptr<PackedWeights> pack_weights(const Context& context,
                                              const StoredWeights& stored) override {
    return cpu::pack_weights(context, stored);
  }
  const char* linear(const Context& context, const Linear& problem) override {
    return cpu::linear(context, problem);
  }
  const char* embedding(const Context& context, const Embedding& problem) override {
    return cpu::embedding(context, problem);
  }
  const char* block_linear(const Context& context, const WeightType& type,
                           const BlockLinear& problem) override {
    return cpu::block_linear(context, type, problem);
  }

  const char* sample(const Context& /*context*/, const Sample& problem) override {
    return cpu::sample(problem);
  }

  const char* attention(const Context& context, const Attention& problem) override {
    return cpu::attention(context, problem);
  }
  const char* attention_backward(const Context& context,
                                 const AttentionBackward& problem) override {
    return cpu::attention_backward(context, problem);
  }
  const char* attention_merge(const Context& context, const AttentionMerge& problem) override {
    return cpu::attention_merge(context, problem);
  }

  const char* conv(const Context& context, std::span<const Conv> problems) override {
    return cpu::conv(context, problems);
  }

  const char* rows(const Context& context, std::span<const RowProblem> problems) override {
    return run_rows(context, problems);
  }
};

}  // namespace

Backend& backend() {
  static CpuBackend instance;
  return instance;
}

}  // namespace tw::cpu
