// Nothing in a file is trusted: each count is held against the bytes left before it is used.
#include <algorithm>
#include <cstring>

#include "common/arithmetic.h"
#include "model/gguf.h"

namespace tw::model {
namespace {

class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : bytes_(bytes) {}

  size_t position() const { return position_; }

  void require_room(uint64_t count, size_t size) const {
    if (count > (bytes_.size() - position_) / size) {
      fail(TW_ERROR_FORMAT, "the file is cut short or damaged: its header needs more than {} bytes",
           bytes_.size());
    }
    require_at_most(position_ + count * size, max_header_bytes, "the header's size");
  }

  std::string_view take(uint64_t count, size_t size = 1) {
    require_room(count, size);
    const std::string_view taken = bytes_.substr(position_, count * size);
    position_ += taken.size();
    return taken;
  }

  template <class T>
  T number() {
    T value;
    std::memcpy(&value, take(sizeof(T)).data(), sizeof(T));
    return value;
  }

  std::string_view text() { return take(number<uint64_t>()); }

  std::vector<std::string> texts(uint64_t count) {
    require_room(count, sizeof(uint64_t));
    require_at_most(strings_ += count, max_strings, "the number of strings");
    std::vector<std::string> all(count);
    std::ranges::generate(all, [&] { return text(); });
    return all;
  }

  std::string name() {
    const std::string_view name = text();
    require_at_most(name.size(), max_name_bytes, "the length of a name");
    return std::string(name);
  }

 private:
  std::string_view bytes_;
  size_t position_ = 0;
  size_t strings_ = 0;
};

uint32_t read_version(Cursor& cursor) {
  if (const std::string_view magic = cursor.take(4); magic != "GGUF") {
    fail(TW_ERROR_FORMAT, "not a GGUF file: it starts with {:?}", magic);
  }
  const auto version = cursor.number<uint32_t>();
  if (version == 2U << 24 || version == 3U << 24) {
    fail(TW_ERROR_FORMAT, "the file is big-endian; expected little-endian");
  }
  if (version != 2 && version != 3) {
    fail(TW_ERROR_FORMAT, "the GGUF version is {}; expected 2 or 3", version);
  }
  return version;
}

Entry read_entry(Cursor& cursor) {
  Entry entry{.key = cursor.name(), .type = cursor.number<uint32_t>()};
  uint64_t count = 1;
  if (entry.type == array_marker) {
    entry.is_array = true;
    entry.type = cursor.number<uint32_t>();
    count = cursor.number<uint64_t>();
  }
  if (entry.type == array_marker) {
    fail(TW_ERROR_FORMAT, "{:?} is an array of arrays; expected numbers or strings", entry.key);
  }
  if (entry.type == TW_GGUF_STRING) {
    entry.strings = cursor.texts(count);
  } else {
    const std::string_view bytes = cursor.take(count, number_size(entry.type));
    entry.numbers.assign(bytes.begin(), bytes.end());
  }
  return entry;
}

const WeightType& read_type(Cursor& cursor, std::string_view tensor, UnknownTypes unknown) {
  static constexpr WeightType opaque = {0, nullptr, nullptr, 1, 0, nullptr, {}};
  const auto id = cursor.number<uint32_t>();
  try {
    return weight_type_of(id, tensor);
  } catch (const Error&) {
    if (unknown == UnknownTypes::refuse) {
      throw;
    }
    return opaque;
  }
}

StoredTensor read_description(Cursor& cursor, UnknownTypes unknown) {
  StoredTensor tensor{.name = cursor.name()};
  const auto rank = cursor.number<uint32_t>();
  require_at_most(rank, TW_GGUF_MAX_RANK, "a tensor's rank");
  for (uint32_t axis = 0; axis < rank; ++axis) {
    tensor.shape.insert(tensor.shape.begin(), cursor.number<int64_t>());
  }
  tensor.type = &read_type(cursor, tensor.name, unknown);
  return tensor;
}

Gguf parse(MappedFile file, UnknownTypes unknown) {
  const std::string_view bytes = file.bytes();
  if (!bytes.starts_with("GGUF")) {
    refuse_failed_download(bytes);
  }
  Cursor cursor(bytes);
  Gguf gguf;
  gguf.files.push_back(std::move(file));
  gguf.version = read_version(cursor);
  const auto tensor_count = cursor.number<uint64_t>();
  const auto entry_count = cursor.number<uint64_t>();
  require_at_most(tensor_count, max_tensors, "the number of tensors");
  require_at_most(entry_count, max_entries, "the number of metadata keys");
  for (uint64_t index = 0; index < entry_count; ++index) {
    gguf.metadata.add(read_entry(cursor));
  }
  std::vector<uint64_t> offsets;
  for (uint64_t index = 0; index < tensor_count; ++index) {
    gguf.tensors.push_back(read_description(cursor, unknown));
    offsets.push_back(cursor.number<uint64_t>());
  }
  const size_t alignment = alignment_of(gguf.metadata);
  const size_t data_start = std::min(round_up(cursor.position(), alignment), bytes.size());
  place_tensors(gguf.tensors, offsets, bytes.substr(data_start), alignment);
  return gguf;
}

struct Part {
  Gguf gguf;
  int64_t number;  // from 0
  int64_t count;
};

Part read_part(const std::string& path, UnknownTypes unknown) {
  return reading(path, [&] {
    Gguf gguf = parse(MappedFile(path), unknown);
    const int64_t number = gguf.metadata.integer("split.no").value_or(0);
    const int64_t count = gguf.metadata.integer("split.count").value_or(1);
    require_at_most(count, UINT16_MAX, "split.count");
    require_at_most(number, std::max<int64_t>(count - 1, 0), "split.no");
    return Part{std::move(gguf), number, count};
  });
}

std::string part_suffix(int64_t number, int64_t count) {
  return fmt::format("-{:05}-of-{:05}.gguf", number + 1, count);
}

// The first part has the model's metadata, and each has some of its tensors.
Gguf join_parts(const std::string& path, const Part& given, UnknownTypes unknown) {
  const std::string suffix = part_suffix(given.number, given.count);
  if (!path.ends_with(suffix)) {
    fail(TW_ERROR_FORMAT, "{:?} is part of a split file, so its name must end in {}", path, suffix);
  }
  Gguf whole;
  for (int64_t number = 0; number < given.count; ++number) {
    const std::string name =
        path.substr(0, path.size() - suffix.size()) + part_suffix(number, given.count);
    Part part = read_part(name, unknown);
    if (part.number != number || part.count != given.count) {
      fail(TW_ERROR_FORMAT, "{:?} holds part {} of {}", name, part.number + 1, part.count);
    }
    if (number == 0) {
      whole = std::move(part.gguf);
    } else {
      std::ranges::move(part.gguf.tensors, std::back_inserter(whole.tensors));
      whole.files.push_back(std::move(part.gguf.files.front()));
    }
  }
  return whole;
}

}  // namespace

Gguf read_gguf(const std::string& path, UnknownTypes unknown) {
  Part given = read_part(path, unknown);
  Gguf gguf = given.count > 1 ? join_parts(path, given, unknown) : std::move(given.gguf);
  reading(path, [&] {
    require_distinct_names(gguf.tensors);
    const int64_t found = std::ssize(gguf.tensors);
    const int64_t stated = gguf.metadata.integer("split.tensors.count").value_or(found);
    if (given.count > 1 && stated != found) {
      fail(TW_ERROR_FORMAT, "the parts hold {} tensors; split.tensors.count is {}", found, stated);
    }
  });
  return gguf;
}

}  // namespace tw::model
