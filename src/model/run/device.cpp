#include "model/run/device.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "api/boundary.h"
#include "model/pages.h"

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
      allocator_{[](void* self, size_t bytes, tw_stream /*stream*/) {
                   return static_cast<Stream*>(self)->take_block(bytes);
                 },
                 [](void* self, void* block, tw_stream /*stream*/) {
                   static_cast<Stream*>(self)->return_block(block);
                 },
                 this},
      context_{sizeof(tw_context), device, backend_.create_stream(), &allocator_, nullptr} {}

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
    use_small_pages({static_cast<const char*>(array.view.data), static_cast<size_t>(bytes)});
  }
  return array;
}

Array Stream::upload(std::span<const float> values) const {
  Array array = allocate(DType::f32, {std::ssize(values)});
  backend_.copy(context_.stream, array.view.data, values.data(), values.size_bytes());
  synchronize();
  return array;
}

// A graph goes on using its blocks, so none is ever freed. Their sizes are powers of two, so that
// prompts of ever new lengths add few.
void* Stream::take_block(size_t bytes) noexcept {
  const auto size = static_cast<int64_t>(std::bit_ceil(bytes));
  auto found = std::ranges::find_if(blocks_, [&](const Block& block) {
    return !block.is_taken && block.array.view.shape[0] >= size;
  });
  const auto add = [&] { found = blocks_.insert(found, {allocate(DType::i8, {size}), false}); };
  if (found == blocks_.end() && api::guard(add) != TW_OK) {
    return nullptr;
  }
  found->is_taken = true;
  return found->array.view.data;
}

void Stream::return_block(const void* start) noexcept {
  for (Block& block : blocks_) {
    block.is_taken = block.is_taken && block.array.view.data != start;
  }
}

std::string bytes_text(double bytes) {
  return bytes < 0x1p30 ? fmt::format("{:.1f} MiB", bytes / 0x1p20)
                        : fmt::format("{:.1f} GiB", bytes / 0x1p30);
}

}  // namespace tw::model
