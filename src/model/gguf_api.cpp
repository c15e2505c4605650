// The functions of tilewright/gguf.h.
#include <algorithm>

#include "cpu/threads.h"
#include "model/arguments.h"
#include "model/gguf.h"

namespace tw::model {
namespace {

// On all threads. `count` is a whole number of blocks' weights.
void dequantize(const WeightType& type, const char* blocks, int64_t count, float* out) {
  constexpr int64_t piece = 1 << 16;
  const int workers = cpu::workers_for(static_cast<double>(count));
  cpu::parallel_for((count + piece - 1) / piece, workers, [&](int64_t index, int /*worker*/) {
    const int64_t first = index * piece;
    type.decode(blocks + type.bytes_of(first), std::min(piece, count - first) / type.block_size,
                out + first);
  });
}

tw_text view_of(const std::string& text) {
  return {text.data(), text.size()};
}

std::string copy_of(tw_text text, const char* name) {
  const std::span bytes = require_array(text.data, text.size, name);
  return {bytes.begin(), bytes.end()};
}

// An open file, and what the C structs point to.
class OpenGguf : public tw_gguf {
 public:
  OpenGguf(const std::string& path, UnknownTypes unknown)
      : tw_gguf{}, gguf_(read_gguf(path, unknown)) {
    for (const Entry& entry : gguf_.metadata.entries()) {
      std::vector<tw_text>& texts = texts_.emplace_back(entry.strings.size());
      std::ranges::transform(entry.strings, texts.begin(), view_of);
      const void* numbers = entry.numbers.data();
      entries_.push_back({view_of(entry.key), static_cast<int32_t>(entry.type),
                          entry.is_array ? 1 : 0, entry.count(),
                          texts.empty() ? numbers : texts.data()});
    }
    for (const StoredTensor& tensor : gguf_.tensors) {
      const auto rank = static_cast<int32_t>(tensor.shape.size());
      tensors_.push_back(
          {view_of(tensor.name), tensor.type->name, rank, {}, tensor.data, tensor.bytes()});
      std::ranges::copy(tensor.shape, tensors_.back().shape);
    }
    tw_gguf& view = *this;
    view = {gguf_.version, entries_.size(), entries_.data(), tensors_.size(), tensors_.data()};
  }

 private:
  Gguf gguf_;
  std::vector<std::vector<tw_text>> texts_;
  std::vector<tw_gguf_entry> entries_;
  std::vector<tw_gguf_tensor> tensors_;
};

Entry read_entry(const tw_gguf_entry& given) {
  Entry entry{copy_of(given.key, "key"), static_cast<uint32_t>(given.type), given.is_array != 0};
  if (!entry.is_array && given.count != 1) {
    fail(TW_ERROR_ARGUMENT, "{:?} is no array, but its count is {}", entry.key, given.count);
  }
  require_at_most(given.count, max_header_bytes, "an array's count");
  if (entry.type == TW_GGUF_STRING) {
    const auto* texts = static_cast<const tw_text*>(given.values);
    for (const tw_text text : require_array(texts, given.count, "values")) {
      entry.strings.push_back(copy_of(text, "a string"));
    }
  } else {
    const std::span bytes = require_array(static_cast<const char*>(given.values),
                                          given.count * number_size(entry.type), "values");
    entry.numbers.assign(bytes.begin(), bytes.end());
  }
  return entry;
}

StoredTensor read_tensor(const tw_gguf_tensor& given) {
  require_at_most(given.rank, TW_GGUF_MAX_RANK, "a tensor's rank");
  StoredTensor tensor{copy_of(given.name, "name"),
                      &weight_type_named(require_string(given.type, "type")),
                      {given.shape, given.shape + given.rank},
                      static_cast<const char*>(given.data)};
  if (given.bytes != tensor.bytes()) {
    fail(TW_ERROR_ARGUMENT, "tensor {:?} has {} bytes; {} of shape {} has {}", tensor.name,
         given.bytes, tensor.type->name, tensor.shape, tensor.bytes());
  }
  api::require_pointer(tensor.data, "data");
  return tensor;
}

}  // namespace
}  // namespace tw::model

using namespace tw::model;
using tw::api::guard;
using tw::api::require_pointer;

tw_status tw_gguf_open(const char* path, const tw_gguf** gguf) {
  return guard([&] {
    require_pointer(gguf, "gguf") = nullptr;
    *gguf = new OpenGguf(require_string(path, "path"), UnknownTypes::refuse);
  });
}

tw_status tw_gguf_open_partly(const char* path, const tw_gguf** gguf) {
  return guard([&] {
    require_pointer(gguf, "gguf") = nullptr;
    *gguf = new OpenGguf(require_string(path, "path"), UnknownTypes::keep);
  });
}

void tw_gguf_close(const tw_gguf* gguf) {
  delete static_cast<const OpenGguf*>(gguf);
}

tw_status tw_gguf_write(const char* path, const tw_gguf_entry* entries, size_t entry_count,
                        const tw_gguf_tensor* tensors, size_t tensor_count) {
  return guard([&] {
    Metadata metadata;
    for (const tw_gguf_entry& entry : require_array(entries, entry_count, "entries")) {
      metadata.add(read_entry(entry));
    }
    std::vector<StoredTensor> stored;
    for (const tw_gguf_tensor& tensor : require_array(tensors, tensor_count, "tensors")) {
      stored.push_back(read_tensor(tensor));
    }
    write_gguf(require_string(path, "path"), metadata, stored, [&](size_t index, OutputFile& file) {
      file.write({stored[index].data, stored[index].bytes()});
    });
  });
}

tw_status tw_gguf_dequantize(const tw_gguf_tensor* tensor, float* out, size_t count) {
  return guard([&] {
    const StoredTensor stored = read_tensor(require_pointer(tensor, "tensor"));
    if (count != static_cast<size_t>(stored.count())) {
      tw::fail(TW_ERROR_ARGUMENT, "count is {}; the tensor has {} weights", count, stored.count());
    }
    dequantize(*stored.type, stored.data, stored.count(), &require_pointer(out, "out"));
  });
}
