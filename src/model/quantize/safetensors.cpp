// A safetensors file is the size of a JSON header, that header, and the tensors' bytes.
#include <set>

#include "model/quantize/json.h"
#include "model/quantize/source.h"
#include "os/files.h"

namespace tw::model {
namespace {

StoredTensor read_tensor(const std::string& name, const Json& fields, std::string_view data) {
  const auto dtype = fields.at("dtype").get<std::string>();
  if (dtype != "F32" && dtype != "F16" && dtype != "BF16") {
    fail(TW_ERROR_FORMAT, "tensor {:?} has the type {:?}; expected F32, F16 or BF16", name, dtype);
  }
  StoredTensor tensor{name, &weight_type_named(dtype), fields.at("shape")};
  const auto [start, end] = fields.at("data_offsets").get<std::array<uint64_t, 2>>();
  if (end > data.size()) {
    fail(TW_ERROR_FORMAT, "the file is cut short: tensor {:?} ends at {}, but the data at {}", name,
         end, data.size());
  }
  if (start > end || end - start != tensor.bytes()) {
    fail(TW_ERROR_FORMAT, "tensor {:?} lies from {} to {}, but has {} bytes", name, start, end,
         tensor.bytes());
  }
  tensor.data = data.data() + start;
  return tensor;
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
      for (const auto& item : header.items()) {
        if (item.key() != "__metadata__") {
          tensors.push_back(
              read_tensor(item.key(), item.value(), bytes.substr(sizeof(size) + size)));
        }
      }
    });
  }
  return tensors;
}

}  // namespace tw::model
