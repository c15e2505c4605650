// A safetensors file is the size of a JSON header, that header, and the tensors' bytes.
#include <algorithm>
#include <set>
#include <utility>

#include "model/quantize/json.h"
#include "model/quantize/source.h"
#include "os/files.h"

namespace tw::model {
namespace {

StoredTensor read_description(const std::string& name, const Json& fields) {
  const auto dtype = fields.at("dtype").get<std::string>();
  if (dtype != "F32" && dtype != "F16" && dtype != "BF16") {
    fail(TW_ERROR_FORMAT, "tensor {:?} has the type {:?}; expected F32, F16 or BF16", name, dtype);
  }
  StoredTensor tensor{name, &weight_type_named(dtype)};
  for (const Json& size : fields.at("shape")) {
    tensor.shape.push_back(whole_number(size, "a tensor's dimension"));
  }
  return tensor;
}

std::vector<StoredTensor> read_tensors(const Json& header, std::string_view data) {
  std::vector<StoredTensor> tensors;
  std::vector<uint64_t> offsets;
  for (const auto& item : header.items()) {
    if (item.key() == "__metadata__") {
      continue;
    }
    const StoredTensor& tensor = tensors.emplace_back(read_description(item.key(), item.value()));
    const Json& ends = item.value().at("data_offsets");
    const int64_t start = whole_number(ends.at(0), "a tensor's offset");
    const int64_t end = whole_number(ends.at(1), "a tensor's offset");
    if (std::cmp_not_equal(end - start, tensor.bytes())) {
      fail(TW_ERROR_FORMAT, "tensor {:?} lies from {} to {}, but has {} bytes", tensor.name, start,
           end, tensor.bytes());
    }
    offsets.push_back(start);
  }
  place_tensors(tensors, offsets, data, 1);
  return tensors;
}

uint64_t header_size(std::string_view bytes) {
  uint64_t size = 0;
  bytes.copy(reinterpret_cast<char*>(&size), sizeof(size));
  if (bytes.size() < sizeof(size) || size > bytes.size() - sizeof(size)) {
    refuse_failed_download(bytes);
    fail(TW_ERROR_FORMAT, "the file is cut short, or is not a safetensors file");
  }
  return size;
}

std::set<std::string> file_names(const std::filesystem::path& folder) {
  const std::filesystem::path index = folder / "model.safetensors.index.json";
  if (exists(folder / "model.safetensors") || !exists(index)) {
    return {"model.safetensors"};
  }
  return with_json(os::text_of(index), [](const Json& json) {
    std::set<std::string> names;
    for (const Json& value : json.at("weight_map")) {
      const auto name = value.get<std::string>();
      if (os::path_of(name).has_parent_path()) {
        fail(TW_ERROR_FORMAT, "{:?} is not a file in the model's folder", name);
      }
      names.insert(name);
    }
    return names;
  });
}

}  // namespace

std::vector<StoredTensor> read_safetensors(const std::filesystem::path& folder,
                                           std::vector<MappedFile>& files) {
  std::vector<StoredTensor> tensors;
  for (const std::string& file : file_names(folder)) {
    const std::string path = os::text_of(folder / os::path_of(file));
    const std::string_view bytes = files.emplace_back(path).bytes();
    const uint64_t size = reading(path, [&] { return header_size(bytes); });
    with_json(path, bytes.substr(sizeof(size), size), [&](const Json& header) {
      std::ranges::move(read_tensors(header, bytes.substr(sizeof(size) + size)),
                        std::back_inserter(tensors));
    });
  }
  return tensors;
}

}  // namespace tw::model
