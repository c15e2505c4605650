// The rules that the readers and the writer share.
#include "model/gguf.h"

#include <algorithm>
#include <unordered_set>

namespace tw::model {

int64_t StoredTensor::count() const {
  int64_t product = 1;
  for (const int64_t size : shape) {
    if (size == 0) {
      fail(TW_ERROR_FORMAT, "tensor {:?} has a dimension of 0: {}", name, shape);
    }
    if (size < 0 || size > max_weights / product) {
      fail(TW_ERROR_FORMAT, "tensor {:?} has the shape {}; expected at most 2^48 weights", name,
           shape);
    }
    product *= size;
  }
  if (const int64_t row = shape.empty() ? 1 : shape.back(); row % type->block_size != 0) {
    fail(TW_ERROR_FORMAT, "tensor {:?} has rows of {}; {} needs a multiple of {}", name, row,
         type->name, type->block_size);
  }
  return product;
}

void require_at_most(uint64_t value, uint64_t limit, std::string_view what) {
  if (value > limit) {
    fail(TW_ERROR_FORMAT, "{} is {}; the limit is {}", what, value, limit);
  }
}

void require_distinct_names(std::span<const StoredTensor> tensors) {
  std::unordered_set<std::string_view> names;
  for (const StoredTensor& tensor : tensors) {
    if (!names.insert(tensor.name).second) {
      fail(TW_ERROR_FORMAT, "tensor {:?} appears twice", tensor.name);
    }
  }
}

void place_tensors(std::span<StoredTensor> tensors, std::span<const uint64_t> offsets,
                   std::string_view data, size_t alignment) {
  std::vector<std::pair<uint64_t, StoredTensor*>> in_order;
  in_order.reserve(tensors.size());
  for (size_t index = 0; index < tensors.size(); ++index) {
    in_order.emplace_back(offsets[index], &tensors[index]);
  }
  std::ranges::sort(in_order);
  uint64_t end = 0;
  for (const auto& [offset, tensor] : in_order) {
    const size_t bytes = tensor->bytes();
    if (offset > data.size() || bytes > data.size() - offset) {
      fail(TW_ERROR_FORMAT,
           "the file is cut short: tensor {:?} has {} bytes at offset {}, but the data ends at {}",
           tensor->name, bytes, offset, data.size());
    }
    if (offset % alignment != 0 || offset < end) {
      fail(TW_ERROR_FORMAT, "tensor {:?} has the offset {}, which {}", tensor->name, offset,
           offset < end ? "overlaps another" : "is not aligned");
    }
    tensor->data = data.data() + offset;
    end = offset + bytes;
  }
}

size_t alignment_of(const Metadata& metadata) {
  const Entry* entry = metadata.find("general.alignment", "u32");
  const size_t alignment = entry == nullptr ? 32 : entry->number<size_t>(0);
  if (!std::has_single_bit(alignment) || alignment > max_alignment) {
    fail(TW_ERROR_FORMAT, "general.alignment is {}; expected a power of two up to {}", alignment,
         max_alignment);
  }
  return alignment;
}

}  // namespace tw::model
