// The types in which a GGUF file stores a tensor.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "common/blocks.h"

namespace tw {

struct WeightType {
  uint32_t id;  // in the file
  const char* name;
  const char* source_name;  // of its block, in kernel source
  int64_t block_size;       // in weights
  int64_t block_bytes;
  // On one thread. `blocks` needs no alignment.
  void (*decode)(const char* blocks, int64_t block_count, float* out);
  BlockSummary block;

  int64_t bytes_of(int64_t weights) const { return weights / block_size * block_bytes; }
};

std::span<const char* const> weight_type_names();

// Both fail with a list of the known types. A name may be in either case.
const WeightType& weight_type_of(uint32_t id, std::string_view tensor);
const WeightType& weight_type_named(std::string_view name);

}  // namespace tw
