#include "dist/staging.h"

#include <array>
#include <cstring>
#include <functional>
#include <numeric>
#include <vector>

#include "api/boundary.h"
#include "core/device.h"

namespace tw::dist {
namespace {

void copy_now(const Tensor& tensor, tw_stream stream, void* to, const void* from, size_t bytes) {
  Backend& backend = api::backend_for(tensor.device());
  backend.copy(stream, to, from, bytes);
  backend.synchronize(stream);
}

// Calls visit(the element's offset from data(), its offset if dense), both in bytes.
template <class Visit>
void for_each_element(const Tensor& tensor, const Visit& visit) {
  const int64_t size = tensor.type().size;
  const int64_t count = element_count(tensor);
  std::array<int64_t, TW_MAX_RANK> place = {};
  int64_t offset = 0;
  for (int64_t index = 0; index < count; ++index) {
    visit(offset * size, index * size);
    for (int axis = tensor.rank() - 1; axis >= 0; --axis) {
      offset += tensor.strides()[axis];
      if (++place[axis] < tensor.shape()[axis]) {
        break;
      }
      offset -= place[axis] * tensor.strides()[axis];
      place[axis] = 0;
    }
  }
}

// The memory that a tensor spans, where the host can reach it.
class HostView {
 public:
  HostView(const Tensor& tensor, tw_stream stream) : tensor_(tensor), stream_(stream) {
    if (tensor.device() != cpu_device) {
      copy_.resize(tensor.extent().end - tensor.extent().begin);
      copy_now(tensor, stream, copy_.data(), lowest(), copy_.size());
    }
  }

  std::byte* at(int64_t offset) {
    return (copy_.empty() ? lowest() : copy_.data()) + (offset - tensor_.extent().begin);
  }

  void write_back() {
    if (!copy_.empty()) {
      copy_now(tensor_, stream_, lowest(), copy_.data(), copy_.size());
    }
  }

 private:
  std::byte* lowest() { return static_cast<std::byte*>(tensor_.data()) + tensor_.extent().begin; }

  const Tensor& tensor_;
  tw_stream stream_;
  std::vector<std::byte> copy_;
};

}  // namespace

int64_t element_count(const Tensor& tensor) {
  const Shape shape = tensor.shape();
  return tensor.is_empty()
             ? 0
             : std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

size_t dense_bytes(const Tensor& tensor) {
  return element_count(tensor) * tensor.type().size;
}

bool is_dense(const Tensor& tensor) {
  int64_t stride = 1;
  for (int axis = tensor.rank() - 1; axis >= 0 && !tensor.is_empty(); --axis) {
    if (tensor.shape()[axis] != 1 && tensor.strides()[axis] != stride) {
      return false;
    }
    stride *= tensor.shape()[axis];
  }
  return true;
}

void read_dense(const Tensor& tensor, tw_stream stream, std::byte* to) {
  if (!is_dense(tensor)) {
    HostView view(tensor, stream);
    for_each_element(tensor, [&, size = tensor.type().size](int64_t offset, int64_t dense) {
      std::memcpy(to + dense, view.at(offset), size);
    });
  } else if (!tensor.is_empty()) {
    copy_now(tensor, stream, to, tensor.data(), dense_bytes(tensor));
  }
}

void write_dense(const Tensor& tensor, tw_stream stream, const std::byte* from) {
  if (!is_dense(tensor)) {
    HostView view(tensor, stream);
    for_each_element(tensor, [&, size = tensor.type().size](int64_t offset, int64_t dense) {
      std::memcpy(view.at(offset), from + dense, size);
    });
    view.write_back();
  } else if (!tensor.is_empty()) {
    copy_now(tensor, stream, tensor.data(), from, dense_bytes(tensor));
  }
}

}  // namespace tw::dist
