// What the library asks of a device. Arguments arrive checked; failures are thrown as Error.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "common/attention.h"
#include "core/error.h"
#include "core/linear.h"
#include "core/matmul.h"
#include "tilewright/device.h"

namespace tw {

struct BlockLinear;
struct Conv;
struct GeneralMatmul;
struct RowProblem;

// The rest of a tw_context, once its device has chosen the back end.
struct Context {
  tw_stream stream = nullptr;
  const tw_allocator* allocator = nullptr;
  std::string_view kernel;  // empty: the back end picks
};

struct DeviceInfo {
  std::string name;
  std::string target;
  std::string kernel_families;
  int processors = 0;
  uint64_t memory_bytes = 0;
  uint64_t cache_bytes = 0;
};

// Runs recorded work again, waits for it, and returns the seconds that the device took.
using Replay = std::function<double()>;

// Each call queues captured work on its stream again.
using Graph = std::function<void()>;

// Returns once a stream has got to a certain point.
using Wait = std::function<void()>;

struct Sample;

class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual const DeviceInfo& describe() const = 0;

  // How many more bytes could be allocated now.
  virtual uint64_t free_memory() = 0;

  // Host memory that kernels can write at the same address.
  virtual std::shared_ptr<void> allocate_mapped(size_t bytes) = 0;

  virtual void* allocate(size_t bytes) = 0;
  // Memory that the host can use too, between kernels.
  virtual void* allocate_managed(size_t bytes) { return allocate(bytes); }
  virtual void release(void* buffer) = 0;
  virtual void copy(tw_stream stream, void* to, const void* from, size_t bytes) = 0;

  virtual tw_stream create_stream() = 0;
  virtual void destroy_stream(tw_stream stream) = 0;
  virtual void synchronize(tw_stream stream) = 0;

  // Marks the end of the work that is queued so far.
  virtual Wait mark(tw_stream stream) = 0;

  // These keep the ops that `work` queues on `stream`, which is not the default one on a GPU. A GPU
  // calls `work` once, to capture a graph; the CPU calls it at each launch or replay.
  virtual Graph capture(tw_stream stream, std::function<void()> work) = 0;
  virtual Replay record(tw_stream stream, std::function<void()> work) = 0;

  // An op returns the name of the kernel that served it, valid until this thread's next op.
  virtual const char* matmul(const Context& context, const Matmul& problem) = 0;
  virtual const char* general_matmul(const Context& context, const GeneralMatmul& problem) = 0;

  virtual std::unique_ptr<PackedMatrix> pack(const Context& context, const Matrix& b, int64_t k,
                                             int64_t n) = 0;

  // Returns when it is done.
  virtual std::unique_ptr<PackedWeights> pack_weights(const Context& context,
                                                      const StoredWeights& stored) = 0;
  virtual const char* linear(const Context& context, const Linear& problem) = 0;
  virtual const char* embedding(const Context& context, const Embedding& problem) = 0;
  virtual const char* block_linear(const Context& context, const WeightType& type,
                                   const BlockLinear& problem) = 0;
  virtual const char* sample(const Context& context, const Sample& problem) = 0;

  virtual const char* attention(const Context& context, const Attention& problem) = 0;
  virtual const char* attention_backward(const Context& context,
                                         const AttentionBackward& problem) = 0;
  virtual const char* attention_merge(const Context& context, const AttentionMerge& problem) = 0;

  // Runs the problems in order.
  virtual const char* conv(const Context& context, std::span<const Conv> problems) = 0;

  // One row op on up to max_row_parts problems. Only a lone problem has column sums.
  virtual const char* rows(const Context& context, std::span<const RowProblem> problems) = 0;
};

}  // namespace tw
