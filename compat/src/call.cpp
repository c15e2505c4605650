#include "call.h"

#include <algorithm>
#include <utility>

namespace tc {
namespace {

thread_local tc_backend_t last_backend = TC_BACKEND_NONE;

// In floating point, which no sizes can overflow.
double count_elements(Sizes shape, Sizes strides) {
  double count = 1;
  const int64_t* stride = strides.begin();
  for (const int64_t size : shape) {
    require(size > 0, "a size is not positive");
    count += static_cast<double>(size - 1) *
             (strides.size() == 0 ? count : static_cast<double>(*stride++));
  }
  return count;
}

size_t bytes_of(const tw_tensor& view) {
  int64_t count = 1;
  for (int axis = 0; axis < view.rank; ++axis) {
    count += (view.shape[axis] - 1) * view.strides[axis];
  }
  return count * tw_dtype_size(view.dtype);
}

tw_tensor dense(void* data, tw_dtype dtype, tw_device device, Sizes shape) {
  return tw_dense_tensor(data, dtype, device, static_cast<int32_t>(shape.size()), shape.begin());
}

}  // namespace

tw_dtype to_library(tc_dtype_t dtype) {
  constexpr std::array types = {TW_F16, TW_BF16, TW_F32, TW_I8, TW_I32, TW_F64};
  require(static_cast<size_t>(dtype) < types.size(), "no op takes this type",
          TC_ERR_UNSUPPORTED_DTYPE);
  return types.at(dtype);
}

tw_tensor view_of(const tc_buffer* buffer, tw_dtype dtype, Sizes shape, Sizes strides) {
  void* data = given(buffer).address();
  const size_t room = buffer->bytes / tw_dtype_size(dtype);
  require(count_elements(shape, strides) <= static_cast<double>(room),
          "a buffer is too small for its shape", TC_ERR_INVALID_SHAPE);
  tw_tensor view = dense(data, dtype, buffer->device(), shape);
  std::ranges::copy(strides, view.strides);
  return view;
}

void note_backend(tw_device device) {
  constexpr std::array backends = {TC_BACKEND_PORTABLE_CPU, TC_BACKEND_CUDA, TC_BACKEND_HIP};
  last_backend = backends.at(device.kind);
}

Call::Call(tc_context* context, const tc_stream* stream)
    : place_(place_of(context)),
      context_(tw_default_context(place_->device)),
      is_async_(stream != nullptr) {
  if (stream != nullptr) {
    place_ = stream->place;
    context_ = stream->context;
  }
}

tw_tensor* Call::read(const tc_buffer* buffer, tw_dtype dtype, Sizes shape, Sizes strides) {
  return bring(view_of(buffer, dtype, shape, strides), false);
}

tw_tensor* Call::write(const tc_buffer* buffer, tw_dtype dtype, Sizes shape, Sizes strides) {
  return bring(view_of(buffer, dtype, shape, strides), true);
}

tw_tensor* Call::scratch(tw_dtype dtype, Sizes shape) {
  tw_tensor* view = keep(dense(nullptr, dtype, context_.device, shape));
  view->data = blocks_.emplace_back(place_->lend(bytes_of(*view))).get();
  return view;
}

tw_tensor* Call::upload(std::vector<float> values) {
  uploaded_ = std::move(values);
  return bring(dense(uploaded_.data(), TW_F32, cpu, {std::ssize(uploaded_)}), false);
}

void Call::finish() {
  for (const Result& result : results_) {
    check(tw_copy(&context_, result.to, result.from, result.bytes));
  }
  if (!is_async_ || !blocks_.empty()) {
    check(tw_synchronize(&context_));
  }
  for (Block& block : blocks_) {
    place_->take_back(std::move(block));
  }
}

tw_tensor* Call::keep(const tw_tensor& view) {
  return &(views_.at(view_count_++) = view);
}

// An output is copied here too, as the op may read it or leave gaps.
tw_tensor* Call::bring(tw_tensor view, bool is_written) {
  if (!is_same(view.device, context_.device)) {
    const size_t bytes = bytes_of(view);
    void* copy = blocks_.emplace_back(place_->lend(bytes)).get();
    check(tw_copy(&context_, copy, view.data, bytes));
    if (is_written) {
      results_.push_back({view.data, copy, bytes});
    }
    view.data = copy;
    view.device = context_.device;
  }
  return keep(view);
}

}  // namespace tc

tc_backend_t tc_last_backend() {
  return tc::last_backend;
}
