#include "model/run/device.h"

#include <algorithm>
#include <numeric>

#include "api/boundary.h"
#include "os/memory.h"

namespace tw::model {

tw_tensor slice(tw_tensor tensor, int axis, int64_t first, int64_t count) {
  tensor.data = static_cast<char*>(tensor.data) +
                first * tensor.strides[axis] * info(DType{tensor.dtype}).size;
  tensor.shape[axis] = count;
  return tensor;
}

tw_tensor split_heads(const tw_tensor& matrix, int64_t head_size) {
  return {.data = matrix.data,
          .dtype = matrix.dtype,
          .device = matrix.device,
          .rank = 3,
          .shape = {matrix.shape[1] / head_size, matrix.shape[0], head_size},
          .strides = {head_size, matrix.strides[0], 1}};
}

tw_tensor batch_of_one(tw_tensor tensor) {
  std::ranges::rotate(tensor.shape, std::end(tensor.shape) - 1);
  std::ranges::rotate(tensor.strides, std::end(tensor.strides) - 1);
  tensor.shape[0] = 1;
  ++tensor.rank;
  return tensor;
}

Stream::Stream(tw_device device)
    : backend_(api::backend_for(device)),
      scratch_(backend_),
      context_{sizeof(tw_context), device, backend_.create_stream(), scratch_.allocator(),
               nullptr} {}

Stream::~Stream() {
  drain();
  tw_stream_destroy(context_.device, context_.stream);
}

void Stream::drain() const noexcept {
  tw_synchronize(&context_);
}

Array Stream::allocate(DType dtype, std::initializer_list<int64_t> shape) const {
  const int64_t count = std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  const tw_device device = context_.device;
  void* data = backend_.allocate(std::max<int64_t>(count * info(dtype).size, 1));
  return {dense_tensor(data, dtype, device, shape),
          {data, [device](void* buffer) { tw_buffer_free(device, buffer); }}};
}

Array Stream::allocate_sparse(DType dtype, std::initializer_list<int64_t> shape) const {
  Array array = allocate(dtype, shape);
  if (!is_gpu()) {
    // With huge pages, one token would take 2 MiB for each head of each layer.
    const int64_t bytes = array.view.shape[0] * array.view.strides[0] * info(dtype).size;
    os::advise(array.view.data, static_cast<size_t>(bytes), os::Advice::small_pages);
  }
  return array;
}

Array Stream::upload(std::span<const float> values) const {
  Array array = allocate(DType::f32, {std::ssize(values)});
  backend_.copy(context_.stream, array.view.data, values.data(), values.size_bytes());
  synchronize();
  return array;
}

std::string bytes_text(double bytes) {
  return bytes < 0x1p30 ? fmt::format("{:.1f} MiB", bytes / 0x1p20)
                        : fmt::format("{:.1f} GiB", bytes / 0x1p30);
}

}  // namespace tw::model
