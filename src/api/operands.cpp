#include "api/operands.h"

#include "core/overlap.h"

namespace tw::api {

Tensor Operands::add(const tw_tensor* view, const char* name, Access access,
                     const Tensor* replaced) {
  const Tensor tensor(view, name);
  tensor.require_device(device_);
  if (access == Access::write) {
    require_distinct_elements(tensor);
  }
  const bool is_in_place = replaced != nullptr && is_same_view(tensor, *replaced);
  for (const std::optional<Entry>& entry : entries_) {
    if (!entry) {
      break;
    }
    const bool is_replaced = is_in_place && entry->tensor.name() == replaced->name();
    if (entry->access == Access::write) {
      require_apart(entry->tensor, tensor);
    } else if (access == Access::write && !is_replaced) {
      require_apart(tensor, entry->tensor);
    }
  }
  entries_.at(count_++) = {tensor, access};
  return tensor;
}

Tensor Operands::add(const tw_tensor* view, const char* name, DType dtype, Shape shape,
                     Access access, const Tensor* replaced) {
  const Tensor tensor(view, name);
  tensor.require_type(dtype);
  tensor.require_shape(shape);
  return add(view, name, access, replaced);
}

Matrix as_matrix(const Tensor& tensor, int rank) {
  const auto stride = [&](int axis) {
    return axis < rank ? tensor.stride_from_end(rank - 1 - axis) : 0;
  };
  return {.data = tensor.data(),
          .dtype = tensor.dtype(),
          .row_stride = stride(2),
          .column_stride = stride(3),
          .outer_stride = stride(0),
          .inner_stride = stride(1)};
}

}  // namespace tw::api
