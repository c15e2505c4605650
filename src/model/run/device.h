// What a model holds on its device: a stream, arrays, and its ops' scratch memory.
#pragma once

#include <span>
#include <vector>

#include "core/kept_scratch.h"
#include "core/tensor.h"

namespace tw::model {

// Throws the error of one of the library's own C functions.
inline void check(tw_status status) {
  if (status != TW_OK) {
    throw Error(status, tw_last_error());
  }
}

// A dense tensor with its memory. One that was never made stands for an absent operand.
struct Array {
  tw_tensor view = {};
  std::shared_ptr<void> memory;

  const tw_tensor* optional() const { return memory == nullptr ? nullptr : &view; }
};

// `count` entries along an axis, from `first` on.
tw_tensor slice(tw_tensor tensor, int axis, int64_t first, int64_t count);

// [rows, H * D] as [H, rows, D].
tw_tensor split_heads(const tw_tensor& matrix, int64_t head_size);

// With a new first axis of size 1.
tw_tensor batch_of_one(tw_tensor tensor);

// A stream of its own on a device, with scratch memory for the ops that context() queues.
class Stream {
 public:
  explicit Stream(tw_device device);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  const tw_context* context() const { return &context_; }
  Backend& backend() const { return backend_; }
  bool is_gpu() const { return context_.device.kind != TW_CPU; }

  Array allocate(DType dtype, std::initializer_list<int64_t> shape) const;

  // For an array that fills slowly, in many places. The CPU gives it memory only as it fills.
  Array allocate_sparse(DType dtype, std::initializer_list<int64_t> shape) const;

  // Returns when it is done.
  Array upload(std::span<const float> values) const;

  void synchronize() const { backend_.synchronize(context_.stream); }

  // For destructors: waits, and drops any error.
  void drain() const noexcept;

 private:
  Backend& backend_;
  KeptScratch scratch_;
  tw_context context_;
};

// "1.5 GiB"
std::string bytes_text(double bytes);

}  // namespace tw::model
