// A caller's tensor, checked once, with the name that error messages know it by.
#pragma once

#include <span>
#include <string>

#include "core/dtype.h"
#include "tilewright/tensor.h"

namespace tw {

using Shape = std::span<const int64_t>;

// "[2, 3]"
std::string shape_text(Shape shape);

tw_tensor dense_tensor(void* data, DType dtype, tw_device device, Shape shape);

class Tensor {
 public:
  // Bytes from the lowest element to just past the highest, relative to data().
  struct Extent {
    int64_t begin = 0;
    int64_t end = 0;
  };

  // Fails unless `view` is well formed. It must outlive this object.
  Tensor(const tw_tensor* view, const char* name);

  [[nodiscard]] const char* name() const { return name_; }
  [[nodiscard]] void* data() const { return view_->data; }
  [[nodiscard]] DType dtype() const { return DType{view_->dtype}; }
  [[nodiscard]] const TypeInfo& type() const { return info(dtype()); }
  [[nodiscard]] tw_device device() const { return view_->device; }
  [[nodiscard]] int rank() const { return view_->rank; }
  [[nodiscard]] Shape shape() const { return {view_->shape, static_cast<size_t>(rank())}; }
  [[nodiscard]] Shape strides() const { return {view_->strides, static_cast<size_t>(rank())}; }
  [[nodiscard]] Extent extent() const { return extent_; }
  [[nodiscard]] bool is_empty() const { return extent_.end == 0; }

  // Axes counted from the last, as broadcasting aligns them. An axis that is missing or of size 1
  // has a stride of 0.
  [[nodiscard]] int64_t size_from_end(int axis) const {
    return axis < rank() ? view_->shape[rank() - 1 - axis] : 1;
  }
  [[nodiscard]] int64_t stride_from_end(int axis) const {
    return size_from_end(axis) == 1 ? 0 : view_->strides[rank() - 1 - axis];
  }

  void require_device(tw_device device) const;
  void require_shape(Shape expected) const;
  void require_type(DType expected) const;
  void require_float() const;
  // `whose` says in the message where the target shape comes from.
  void require_broadcasts_to(Shape target, const char* whose) const;

 private:
  const tw_tensor* view_;
  const char* name_;
  Extent extent_;
};

}  // namespace tw
