#include "reference/elements.h"

#include "common/formats.h"

namespace tw::reference {

int64_t size_from_end(const tw_tensor& tensor, int axis) {
  return axis < tensor.rank ? tensor.shape[tensor.rank - 1 - axis] : 1;
}

int64_t stride_from_end(const tw_tensor& tensor, int axis) {
  return size_from_end(tensor, axis) == 1 ? 0 : tensor.strides[tensor.rank - 1 - axis];
}

int64_t element_count(const tw_tensor& tensor) {
  int64_t count = 1;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    count *= tensor.shape[axis];
  }
  return count;
}

Index unravel(const tw_tensor& tensor, int64_t ordinal) {
  Index index = {};
  for (int axis = 0; axis < tensor.rank; ++axis) {
    index[axis] = ordinal % size_from_end(tensor, axis);
    ordinal /= size_from_end(tensor, axis);
  }
  return index;
}

int64_t offset(const tw_tensor& tensor, const Index& index) {
  int64_t elements = 0;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    elements += index[axis] * stride_from_end(tensor, axis);
  }
  return elements;
}

double load(const tw_tensor& tensor, const Index& index) {
  return with_any_type(DType{tensor.dtype}, [&]<class T>(T) {
    return widen<double>(static_cast<const T*>(tensor.data)[offset(tensor, index)]);
  });
}

void store(const tw_tensor& tensor, const Index& index, double value) {
  with_any_type(DType{tensor.dtype}, [&]<class T>(T) {
    static_cast<T*>(tensor.data)[offset(tensor, index)] = narrow<T>(value);
  });
}

}  // namespace tw::reference
