// GGUF files and their tensors, mapped or loaded.
#include <algorithm>
#include <climits>
#include <cstring>
#include <span>

#include "gguf_file.h"
#include "handles.h"
#include "weight_types.h"

struct tc_gguf_loaded_model {
  std::deque<std::string> names;
  std::vector<std::shared_ptr<tc_buffer>> buffers;
  std::vector<tc_gguf_loaded_tensor_info> tensors;
  uint64_t skipped = 0;
};

using namespace tc;

namespace {

tc_gguf_type_t type_named(const char* name) {
  const auto found = std::ranges::find_if(weight_types, [&](const WeightType& type) {
    return name != nullptr && std::string_view(name) == type.name;
  });
  return found == weight_types.end() ? TC_GGUF_TYPE_UNSUPPORTED : found->number;
}

void list_entries(tc_gguf_file& file) {
  for (const tw_gguf_entry& entry : std::span(file.stored->entries, file.stored->entry_count)) {
    tc_gguf_file::Entry& listed = file.entries[{entry.key.data, entry.key.size}];
    listed.stored = &entry;
    if (entry.type == TW_GGUF_STRING && entry.is_array == 0) {
      const auto* text = static_cast<const tw_text*>(entry.values);
      listed.text.assign(text->data, text->size);
    }
  }
}

void list_tensors(tc_gguf_file& file) {
  const std::span tensors(file.stored->tensors, file.stored->tensor_count);
  const auto address = [](const tw_gguf_tensor& tensor) {
    return reinterpret_cast<uintptr_t>(tensor.data);
  };
  const auto first = std::ranges::min_element(tensors, {}, address);
  for (const tw_gguf_tensor& tensor : tensors) {
    tc_gguf_tensor_info& info = file.tensors.emplace_back();
    info.name = file.names.emplace_back(tensor.name.data, tensor.name.size).c_str();
    info.n_dims = tensor.rank;
    std::reverse_copy(tensor.shape, tensor.shape + tensor.rank, info.dims);
    info.type = type_named(tensor.type);
    info.offset = address(tensor) - address(*first);
    info.n_bytes = tensor.bytes;
    info.data = tensor.data;
  }
}

template <class Info>
const Info& tensor_named(const std::vector<Info>& tensors, const char* name) {
  const std::string_view wanted = &given(name);
  const auto found =
      std::ranges::find_if(tensors, [&](const Info& info) { return info.name == wanted; });
  require(found != tensors.end(), "there is no tensor of that name");
  return *found;
}

template <class Info>
const Info& tensor_at(const std::vector<Info>& tensors, uint64_t index) {
  require(index < tensors.size(), "there is no tensor of that index");
  return tensors[index];
}

tc_buffer* copy_of(tc_context* context, const tc_gguf_tensor_info& tensor) {
  require(tensor.type != TC_GGUF_TYPE_UNSUPPORTED, "the tensor's type is unknown",
          TC_ERR_UNSUPPORTED_DTYPE);
  tc_buffer* buffer = nullptr;
  const tc_status_t status = tc_buffer_alloc(context, tensor.n_bytes, &buffer);
  require(status == TC_OK, "the tensor got no buffer", status);
  std::memcpy(buffer->address(), tensor.data, tensor.n_bytes);
  return buffer;
}

template <class Info>
tc_gguf_quantized_matrix_info as_matrix(const Info& tensor, tc_buffer* buffer) {
  const auto type = std::ranges::find(weight_types, tensor.type, &WeightType::number);
  require(type != weight_types.end() && type->is_quantized, "the tensor is not quantised",
          TC_ERR_UNSUPPORTED_DTYPE);
  const auto n = static_cast<int>(tensor.dims[1]);
  const auto k = static_cast<int>(tensor.dims[0]);
  require(tensor.n_dims == 2 && std::max(tensor.dims[0], tensor.dims[1]) <= INT_MAX &&
              tensor.n_bytes > 0 && tensor.n_bytes == tc_quantized_size(type->format(), n, k),
          "the tensor is no matrix of whole blocks", TC_ERR_INVALID_SHAPE);
  return {n, k, tensor.type, type->format(), tensor.n_bytes, buffer};
}

}  // namespace

tc_status_t tc_gguf_open(const char* path, tc_gguf_file** file) {
  return guard([&] {
    given(file) = nullptr;
    auto opened = std::make_unique<tc_gguf_file>();
    const tw_gguf* stored = nullptr;
    check(tw_gguf_open_partly(&given(path), &stored));
    opened->stored = {stored, tw_gguf_close};
    list_entries(*opened);
    list_tensors(*opened);
    *file = opened.release();
  });
}

void tc_gguf_close(tc_gguf_file* file) {
  delete file;
}

uint64_t tc_gguf_tensor_count(const tc_gguf_file* file) {
  return file == nullptr ? 0 : file->tensors.size();
}

tc_status_t tc_gguf_get_tensor(const tc_gguf_file* file, const char* name,
                               tc_gguf_tensor_info* info) {
  return guard([&] { given(info) = tensor_named(given(file).tensors, name); });
}

tc_status_t tc_gguf_tensor_at(const tc_gguf_file* file, uint64_t index, tc_gguf_tensor_info* info) {
  return guard([&] { given(info) = tensor_at(given(file).tensors, index); });
}

tc_status_t tc_gguf_tensor_to_buffer(tc_context* context, const tc_gguf_file* file,
                                     const char* name, tc_buffer** buffer) {
  return guard([&] {
    given(buffer) = nullptr;
    *buffer = copy_of(context, tensor_named(given(file).tensors, name));
  });
}

tc_status_t tc_gguf_load_supported_tensors(tc_context* context, const tc_gguf_file* file,
                                           tc_gguf_loaded_model** model) {
  return guard([&] {
    given(context);
    given(model) = nullptr;
    auto loaded = std::make_unique<tc_gguf_loaded_model>();
    for (const tc_gguf_tensor_info& tensor : given(file).tensors) {
      if (tensor.type == TC_GGUF_TYPE_UNSUPPORTED) {
        ++loaded->skipped;
        continue;
      }
      loaded->buffers.emplace_back(copy_of(context, tensor), [context](tc_buffer* buffer) {
        tc_buffer_free(context, buffer);
      });
      const uint64_t* dims = tensor.dims;
      loaded->tensors.push_back({.name = loaded->names.emplace_back(tensor.name).c_str(),
                                 .n_dims = tensor.n_dims,
                                 .dims = {dims[0], dims[1], dims[2], dims[3]},
                                 .type = tensor.type,
                                 .offset = tensor.offset,
                                 .n_bytes = tensor.n_bytes,
                                 .buffer = loaded->buffers.back().get()});
    }
    *model = loaded.release();
  });
}

void tc_gguf_loaded_model_free(tc_context* /*context*/, tc_gguf_loaded_model* model) {
  delete model;
}

uint64_t tc_gguf_loaded_tensor_count(const tc_gguf_loaded_model* model) {
  return model == nullptr ? 0 : model->tensors.size();
}

uint64_t tc_gguf_loaded_skipped_tensor_count(const tc_gguf_loaded_model* model) {
  return model == nullptr ? 0 : model->skipped;
}

tc_status_t tc_gguf_loaded_tensor_at(const tc_gguf_loaded_model* model, uint64_t index,
                                     tc_gguf_loaded_tensor_info* info) {
  return guard([&] { given(info) = tensor_at(given(model).tensors, index); });
}

tc_status_t tc_gguf_loaded_get_tensor(const tc_gguf_loaded_model* model, const char* name,
                                      tc_gguf_loaded_tensor_info* info) {
  return guard([&] { given(info) = tensor_named(given(model).tensors, name); });
}

tc_status_t tc_gguf_tensor_quantized_matrix_info(const tc_gguf_tensor_info* tensor,
                                                 tc_gguf_quantized_matrix_info* info) {
  return guard([&] { given(info) = as_matrix(given(tensor), nullptr); });
}

tc_status_t tc_gguf_loaded_tensor_quantized_matrix_info(const tc_gguf_loaded_tensor_info* tensor,
                                                        tc_gguf_quantized_matrix_info* info) {
  return guard([&] {
    tc_buffer* buffer = given(tensor).buffer;
    given(info) = as_matrix(*tensor, buffer);
  });
}
