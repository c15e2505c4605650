// GGUF files: a header of metadata and tensor descriptions, then the tensors' aligned bytes.
#pragma once

#include <bit>
#include <functional>
#include <span>

#include "core/weight_type.h"
#include "model/files.h"
#include "model/metadata.h"

namespace tw::model {

static_assert(std::endian::native == std::endian::little, "files are used as they lie in memory");

// The writer keeps to the reader's limits, so that what it writes opens.
constexpr size_t max_header_bytes = size_t{1} << 28;
constexpr size_t max_entries = size_t{1} << 16;
constexpr size_t max_strings = size_t{1} << 23;  // in all values; an empty one takes 32 bytes
constexpr size_t max_tensors = size_t{1} << 20;
constexpr size_t max_name_bytes = 65535;
constexpr size_t max_alignment = size_t{1} << 20;
constexpr int64_t max_weights = int64_t{1} << 48;  // in a tensor

struct StoredTensor {
  std::string name;
  const WeightType* type = nullptr;
  std::vector<int64_t> shape = {};  // row-major: the reverse of the file's order
  const char* data = nullptr;

  // These fail unless the shape is one that the type can have.
  int64_t count() const;
  size_t bytes() const { return type->bytes_of(count()); }
};

void require_at_most(uint64_t value, uint64_t limit, std::string_view what);
void require_distinct_names(std::span<const StoredTensor> tensors);
size_t alignment_of(const Metadata& metadata);

// Points each tensor at its bytes, which are its own: else a small file could stand for any size.
void place_tensors(std::span<StoredTensor> tensors, std::span<const uint64_t> offsets,
                   std::string_view data, size_t alignment);

struct Gguf {
  uint32_t version = 0;
  Metadata metadata;
  std::vector<StoredTensor> tensors;
  std::vector<MappedFile> files;  // what the tensors point into
};

// A tensor of an unknown type, if it is kept, has no bytes, and its type has a null name.
enum class UnknownTypes { refuse, keep };

// Any part of a split file stands for them all.
Gguf read_gguf(const std::string& path, UnknownTypes unknown = UnknownTypes::refuse);

// Calls write_tensor(index, file) for the bytes of each tensor in turn.
void write_gguf(const std::string& path, const Metadata& metadata,
                std::span<const StoredTensor> tensors,
                const std::function<void(size_t, OutputFile&)>& write_tensor);

}  // namespace tw::model
