// Reading and writing single elements of tensors in host memory, with NumPy's broadcasting.
#pragma once

#include <array>
#include <cstdint>

#include "tilewright/tensor.h"

namespace tw::reference {

// A position in a tensor, counted from the last axis as broadcasting aligns them: the element in
// row r and column c of a matrix is {c, r}.
using Index = std::array<int64_t, TW_MAX_RANK>;

// An axis that the tensor lacks has size 1. One of size 1 has stride 0, and so ignores its index.
int64_t size_from_end(const tw_tensor& tensor, int axis);
int64_t stride_from_end(const tw_tensor& tensor, int axis);

int64_t element_count(const tw_tensor& tensor);

// The position of the element that comes `ordinal`th in row-major order.
Index unravel(const tw_tensor& tensor, int64_t ordinal);

// Elements from the tensor's data pointer to `index`.
int64_t offset(const tw_tensor& tensor, const Index& index);

double load(const tw_tensor& tensor, const Index& index);
void store(const tw_tensor& tensor, const Index& index, double value);

}  // namespace tw::reference
