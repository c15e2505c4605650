// Offsets that do not fit 32 bits, with little data.
#pragma once

#include <algorithm>

#include "core/dtype.h"
#include "tune/resources.h"

namespace tw::test {

// A copy of a dense tensor with an axis stretched until its last slice starts more than 2^31
// elements and 2^32 bytes after the first. Any axes before that one have size 1.
class Stretched {
 public:
  explicit Stretched(const tw_tensor& dense, int axis = 0)
      : dense_(dense), view_(dense), slices_(dense.shape[axis]) {
    const int64_t element_bytes = info(DType{dense.dtype}).size;
    const int64_t span = std::max(int64_t{1} << 31, (int64_t{1} << 32) / element_bytes);
    view_.strides[axis] = (span / (slices_ - 1) / 256 + 1) * 256;
    slice_bytes_ = dense.strides[axis] * element_bytes;
    pitch_bytes_ = view_.strides[axis] * element_bytes;
    buffer_ = tune::allocate(dense.device, (slices_ - 1) * pitch_bytes_ + slice_bytes_);
    view_.data = buffer_.get();
    for (int64_t slice = 0; slice < slices_; ++slice) {
      tune::copy_now(dense.device, stretched_slice(slice), dense_slice(slice), slice_bytes_);
    }
  }

  [[nodiscard]] const tw_tensor& view() const { return view_; }

  void copy_back() const {
    for (int64_t slice = 0; slice < slices_; ++slice) {
      tune::copy_now(dense_.device, dense_slice(slice), stretched_slice(slice), slice_bytes_);
    }
  }

 private:
  [[nodiscard]] std::byte* dense_slice(int64_t slice) const {
    return static_cast<std::byte*>(dense_.data) + slice * slice_bytes_;
  }
  [[nodiscard]] std::byte* stretched_slice(int64_t slice) const {
    return buffer_.get() + slice * pitch_bytes_;
  }

  tw_tensor dense_;
  tw_tensor view_;
  int64_t slices_;
  int64_t slice_bytes_ = 0;
  int64_t pitch_bytes_ = 0;
  tune::Buffer buffer_;
};

}  // namespace tw::test
