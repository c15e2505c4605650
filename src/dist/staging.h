// A caller's tensor, of any device and strides, as dense bytes in host memory.
#pragma once

#include <cstddef>
#include <span>

#include "core/tensor.h"

namespace tw::dist {

int64_t element_count(const Tensor& tensor);
size_t dense_bytes(const Tensor& tensor);
bool is_dense(const Tensor& tensor);

// Both follow the work on `stream`, and return when they are done.
void read_dense(const Tensor& tensor, tw_stream stream, std::byte* to);
void write_dense(const Tensor& tensor, tw_stream stream, const std::byte* from);

}  // namespace tw::dist
