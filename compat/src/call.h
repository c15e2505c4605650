// One call of the interface: it turns buffers into views on the device where the call runs.
#pragma once

#include <array>
#include <initializer_list>

#include "handles.h"
#include "tensorcore/gemm.h"

namespace tc {

using Sizes = std::initializer_list<int64_t>;

// Fails for the types that have only a name.
tw_dtype to_library(tc_dtype_t dtype);

// Fails unless the sizes are positive and the view lies within the buffer. No strides: it is dense.
tw_tensor view_of(const tc_buffer* buffer, tw_dtype dtype, Sizes shape, Sizes strides = {});

// Records where this thread's last op ran.
void note_backend(tw_device device);

class Call {
 public:
  Call(tc_context* context, const tc_stream* stream);

  [[nodiscard]] const tw_context* context() const { return &context_; }

  // Each view lasts as long as the call. A buffer of another device is copied here, and back by
  // finish() if it is written.
  tw_tensor* read(const tc_buffer* buffer, tw_dtype dtype, Sizes shape, Sizes strides = {});
  tw_tensor* write(const tc_buffer* buffer, tw_dtype dtype, Sizes shape, Sizes strides = {});
  tw_tensor* scratch(tw_dtype dtype, Sizes shape);
  tw_tensor* upload(std::vector<float> values);  // once in a call

  // Waits for the work, unless it is on the caller's stream and needs nothing of the call's.
  void finish();

 private:
  struct Result {
    void* to;
    const void* from;
    size_t bytes;
  };

  tw_tensor* keep(const tw_tensor& view);
  tw_tensor* bring(tw_tensor view, bool is_written);

  std::shared_ptr<Place> place_;
  tw_context context_;
  bool is_async_;
  std::array<tw_tensor, 12> views_;  // more than any call has
  size_t view_count_ = 0;
  std::vector<float> uploaded_;
  std::vector<Block> blocks_;
  std::vector<Result> results_;
};

// Runs the body of an op.
template <class Body>
tc_status_t run(tc_context* context, const tc_stream* stream, const Body& body) {
  return guard([&] {
    Call call(context, stream);
    body(call);
    call.finish();
    note_backend(call.context()->device);
  });
}

template <class Body>
tc_status_t run(tc_context* context, const Body& body) {
  return run(context, nullptr, body);
}

}  // namespace tc
