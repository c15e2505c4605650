// The operands of calls that are made only to find their kernels.
#pragma once

#include <deque>

#include "core/dtype.h"
#include "tune/operand.h"
#include "tune/resources.h"

namespace tw::tune {

// Tensors with nothing in them, which last as long as this does.
class Blanks {
 public:
  explicit Blanks(tw_device device) : device_(device) {}

  tw_tensor* dense(DType dtype, const Sizes& shape) {
    const auto bytes = static_cast<size_t>(element_count(shape)) * info(dtype).size;
    void* data = buffers_.emplace_back(allocate(device_, bytes)).get();
    return &views_.emplace_back(tw_dense_tensor(data, static_cast<int32_t>(dtype), device_,
                                                static_cast<int32_t>(shape.size()), shape.data()));
  }

  tw_tensor* matrix(DType dtype, int64_t height, int64_t width, bool is_transposed = false) {
    tw_tensor* view = dense(dtype, {height, width});
    if (is_transposed) {
      view->strides[0] = 1;
      view->strides[1] = height;
    }
    return view;
  }

  // For what an op's _output function has described.
  tw_tensor* like(const tw_tensor& view) {
    return dense(DType{view.dtype}, {view.shape, view.shape + view.rank});
  }

 private:
  tw_device device_;
  std::vector<Buffer> buffers_;
  std::deque<tw_tensor> views_;
};

}  // namespace tw::tune
