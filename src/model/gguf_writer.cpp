#include "common/arithmetic.h"
#include "model/gguf.h"

namespace tw::model {
namespace {

class Header {
 public:
  template <class T>
  void number(T value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof(value));
  }

  void entry(const Entry& entry) {
    name(entry.key);
    if (entry.is_array) {
      number(array_marker);
    }
    number(entry.type);
    if (entry.is_array) {
      number<uint64_t>(entry.count());
    }
    bytes_.append(entry.numbers.begin(), entry.numbers.end());
    require_at_most(strings_ += entry.strings.size(), max_strings, "the number of strings");
    for (const std::string& string : entry.strings) {
      text(string);
    }
  }

  void description(const StoredTensor& tensor, uint64_t offset) {
    name(tensor.name);
    require_at_most(tensor.shape.size(), TW_GGUF_MAX_RANK, "a tensor's rank");
    number<uint32_t>(tensor.shape.size());
    for (size_t axis = tensor.shape.size(); axis > 0; --axis) {
      number(tensor.shape[axis - 1]);
    }
    number(tensor.type->id);
    number(offset);
  }

  std::string_view bytes() const { return bytes_; }

 private:
  void text(std::string_view text) {
    number<uint64_t>(text.size());
    bytes_ += text;
  }

  void name(std::string_view name) {
    require_at_most(name.size(), max_name_bytes, "the length of a name");
    text(name);
  }

  std::string bytes_ = "GGUF";
  size_t strings_ = 0;
};

}  // namespace

void write_gguf(const std::string& path, const Metadata& metadata,
                std::span<const StoredTensor> tensors,
                const std::function<void(size_t, OutputFile&)>& write_tensor) {
  // The file is whole, so the keys that make one a part of a split file would be untrue of it.
  std::vector<const Entry*> entries;
  for (const Entry& entry : metadata.entries()) {
    if (entry.key != "split.no" && entry.key != "split.count" &&
        entry.key != "split.tensors.count") {
      entries.push_back(&entry);
    }
  }
  require_at_most(tensors.size(), max_tensors, "the number of tensors");
  require_at_most(entries.size(), max_entries, "the number of metadata keys");
  require_distinct_names(tensors);
  const size_t alignment = alignment_of(metadata);

  Header header;
  header.number<uint32_t>(3);
  header.number<uint64_t>(tensors.size());
  header.number<uint64_t>(entries.size());
  for (const Entry* entry : entries) {
    header.entry(*entry);
  }
  uint64_t offset = 0;
  for (const StoredTensor& tensor : tensors) {
    header.description(tensor, offset);
    offset += round_up(tensor.bytes(), alignment);
  }
  require_at_most(header.bytes().size(), max_header_bytes, "the header's size");

  OutputFile file(path);
  file.write(header.bytes());
  file.pad_to(alignment);
  for (size_t index = 0; index < tensors.size(); ++index) {
    write_tensor(index, file);
    file.pad_to(alignment);
  }
  file.finish();
}

}  // namespace tw::model
