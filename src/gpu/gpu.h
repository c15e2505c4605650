// The back end of one GPU. Ops are written once against this class; a vendor's driver fills in the
// pure virtual functions.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <mutex>

#include "common/gemm_arguments.h"
#include "core/backend.h"
#include "gpu/kernel_source.h"
#include "select/gpu_target.h"

namespace tw::gpu {

using Function = void*;  // a loaded kernel

struct Launch {
  Function function = nullptr;
  int threads = 0;
  int shared_bytes = 0;
  int64_t clusters = 0;                    // laid out along x
  std::array<int, 3> cluster = {1, 1, 1};  // blocks in each
};

// A four-axis tensor for TMA, from the contiguous axis outwards, and the box that one copy moves.
struct BoxedTensor {
  void* data = nullptr;
  int element_size = 0;
  std::array<uint64_t, 4> sizes = {};
  std::array<uint64_t, 3> byte_strides = {};
  int box_lines = 0;  // each of 128 bytes, swizzled
  bool rounds_to_tf32 = false;
};

struct WindowedTensor;

class Gpu : public Backend {
 public:
  const char* matmul(const Context& context, const Matmul& problem) final;
  const char* general_matmul(const Context& context, const GeneralMatmul& problem) final;
  std::unique_ptr<PackedMatrix> pack(const Context& context, const Matrix& b, int64_t k,
                                     int64_t n) final;
  std::unique_ptr<PackedWeights> pack_weights(const Context& context,
                                              const StoredWeights& stored) final;
  const char* linear(const Context& context, const Linear& problem) final;
  const char* embedding(const Context& context, const Embedding& problem) final;
  const char* block_linear(const Context& context, const WeightType& type,
                           const BlockLinear& problem) final;
  const char* attention(const Context& context, const Attention& problem) final;
  const char* attention_backward(const Context& context, const AttentionBackward& backward) final;
  const char* attention_merge(const Context& context, const AttentionMerge& merge) final;

  const char* conv(const Context& context, std::span<const Conv> problems) final;

  const char* rows(const Context& context, std::span<const RowProblem> problems) final;

  const char* sample(const Context& context, const Sample& problem) final;

  // Where kernels flag a bad value that they met in the device's memory: see FaultFlag.
  uint64_t* fault_word();

  // Fails, once, if a kernel has done so.
  void report_fault();

  [[nodiscard]] virtual const select::GpuTarget& target() const = 0;

  // From memory, else the disk cache, else the compiler. Threads compile different kernels at once.
  Function function(const KernelSource& kernel);

  // Compiles a kernel to text: PTX, or AMD's assembly. It leaves files in the working directory.
  virtual std::string assembly(const KernelSource& kernel) = 0;

  // Frees a buffer where nothing can be thrown. Only a lost context makes that fail, and it takes
  // the buffer with it.
  void discard(void* buffer) noexcept;

  // `arguments` points at the kernel's one parameter.
  virtual void launch(tw_stream stream, const Launch& launch, const void* arguments) = 0;

  // How many clusters of this launch the GPU runs at once.
  virtual int resident_clusters(const Launch& launch) = 0;

  virtual TensorMap tensor_map(const BoxedTensor& tensor) = 0;

  // Only a GPU with TMA is asked for one.
  virtual TensorMap window_map(const WindowedTensor& tensor);

  virtual void* allocate_on(tw_stream stream, size_t bytes) = 0;
  virtual void release_on(tw_stream stream, void* block) noexcept = 0;

 protected:
  // Called once for each kernel.
  virtual Function obtain(const KernelSource& kernel) = 0;

 private:
  struct Slot {
    std::mutex mutex;
    Function function = nullptr;
  };

  std::shared_ptr<void> fault_memory_;
  std::atomic<uint64_t*> fault_word_ = nullptr;
  std::mutex mutex_;
  std::map<std::string, Slot> functions_;
};

// An op's scratch memory, from the context's allocator. Release is ordered on the stream.
class Scratch {
 public:
  Scratch(Gpu& gpu, const Context& context, size_t bytes);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  [[nodiscard]] char* data() const { return static_cast<char*>(block_); }

 private:
  Gpu& gpu_;
  const Context& context_;
  void* block_ = nullptr;
};

}  // namespace tw::gpu
