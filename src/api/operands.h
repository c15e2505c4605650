// The tensors of a call that has many: all on one device, and each output apart from the rest.
#pragma once

#include <array>
#include <optional>

#include "common/matrix.h"
#include "core/tensor.h"

namespace tw::api {

enum class Access { read, write };

class Operands {
 public:
  explicit Operands(tw_device device) : device_(device) {}

  // Fails if the tensor is malformed or elsewhere, or if it meets an earlier one in memory and
  // either is written. An output may be the very view that `replaced` is.
  Tensor add(const tw_tensor* view, const char* name, Access access = Access::read,
             const Tensor* replaced = nullptr);

  // The same, for a tensor whose type and shape are known.
  Tensor add(const tw_tensor* view, const char* name, DType dtype, Shape shape,
             Access access = Access::read, const Tensor* replaced = nullptr);

 private:
  struct Entry {
    Tensor tensor;
    Access access;
  };

  tw_device device_;
  std::array<std::optional<Entry>, 24> entries_;  // more than any op has
  size_t count_ = 0;
};

// A tensor whose axes are, or broadcast to, the first `rank` of [outer, inner, rows, columns].
Matrix as_matrix(const Tensor& tensor, int rank = 4);

}  // namespace tw::api
