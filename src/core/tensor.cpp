#include "core/tensor.h"

#include <algorithm>
#include <cmath>

#include "core/device.h"
#include "core/error.h"

namespace tw {
namespace {

// Below this, sums and differences of offsets and element counts cannot wrap.
constexpr double max_span = 0x1p60;

Tensor::Extent measure(const Tensor& tensor) {
  if (std::ranges::any_of(tensor.shape(), [](int64_t size) { return size < 0; })) {
    fail(TW_ERROR_ARGUMENT, "{} has shape {}; expected no negative size", tensor.name(),
         shape_text(tensor.shape()));
  }
  if (std::ranges::count(tensor.shape(), 0) > 0) {
    return {};
  }
  const int size = tensor.type().size;
  Tensor::Extent extent = {.begin = 0, .end = size};
  double elements = 1;
  double span = 0;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const int64_t steps = tensor.shape()[axis] - 1;
    const int64_t stride = tensor.strides()[axis];
    elements *= static_cast<double>(steps + 1);
    span += static_cast<double>(steps) * std::abs(static_cast<double>(stride)) * size;
    if (elements > max_span || span > max_span) {
      fail(TW_ERROR_ARGUMENT, "{} has shape {} and strides {}; expected at most 2^60 bytes",
           tensor.name(), shape_text(tensor.shape()), shape_text(tensor.strides()));
    }
    (stride < 0 ? extent.begin : extent.end) += steps * stride * size;
  }
  return extent;
}

}  // namespace

std::string shape_text(Shape shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

tw_tensor dense_tensor(void* data, DType dtype, tw_device device, Shape shape) {
  tw_tensor tensor = {};
  tensor.data = data;
  tensor.dtype = static_cast<int32_t>(dtype);
  tensor.device = device;
  tensor.rank = static_cast<int32_t>(shape.size());
  uint64_t stride = 1;  // unsigned: a shape that wraps it is refused later, not undefined here
  for (int axis = tensor.rank - 1; axis >= 0; --axis) {
    tensor.shape[axis] = shape[axis];
    tensor.strides[axis] = static_cast<int64_t>(stride);
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return tensor;
}

Tensor::Tensor(const tw_tensor* view, const char* name) : view_(view), name_(name) {
  if (view == nullptr) {
    fail(TW_ERROR_ARGUMENT, "{} is null; expected a tensor", name);
  }
  if (!is_dtype(view->dtype)) {
    fail(TW_ERROR_TYPE, "{} has type {}; expected a tw_dtype", name, view->dtype);
  }
  if (rank() < 0 || rank() > TW_MAX_RANK) {
    fail(TW_ERROR_ARGUMENT, "{} has rank {}; expected 0 to {}", name, rank(), TW_MAX_RANK);
  }
  extent_ = measure(*this);
  if (data() == nullptr && !is_empty()) {
    fail(TW_ERROR_ARGUMENT, "{} has shape {} but its data pointer is null", name,
         shape_text(shape()));
  }
  if ((reinterpret_cast<uintptr_t>(data()) & (type().size - 1)) != 0 && !is_empty()) {
    fail(TW_ERROR_ARGUMENT, "{} is at {}; expected an address aligned to {} bytes for {}", name,
         data(), type().size, type().name);
  }
}

void Tensor::require_device(tw_device device) const {
  if (this->device() != device) {
    fail(TW_ERROR_ARGUMENT, "{} is on {}; expected {}, the device of the call", name_,
         device_name(this->device()), device_name(device));
  }
}

void Tensor::require_shape(Shape expected) const {
  if (!std::ranges::equal(shape(), expected)) {
    fail(TW_ERROR_ARGUMENT, "{} has shape {}; expected {}", name_, shape_text(shape()),
         shape_text(expected));
  }
}

void Tensor::require_type(DType expected) const {
  if (dtype() != expected) {
    fail(TW_ERROR_TYPE, "{} has type {}; expected {}", name_, type().name, info(expected).name);
  }
}

void Tensor::require_float() const {
  if (!type().is_float()) {
    fail(TW_ERROR_TYPE, "{} has type {}; expected f32, f16 or bf16", name_, type().name);
  }
}

void Tensor::require_broadcasts_to(Shape target, const char* whose) const {
  const auto fits = [](int64_t size, int64_t wanted) { return size == 1 || size == wanted; };
  if (shape().size() > target.size() || !std::ranges::equal(shape(), target.last(rank()), fits)) {
    fail(TW_ERROR_ARGUMENT, "{} has shape {}; expected one that broadcasts to {}, {}", name_,
         shape_text(shape()), whose, shape_text(target));
  }
}

}  // namespace tw
