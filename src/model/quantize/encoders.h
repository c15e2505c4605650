// The weight types that can be written.
#pragma once

#include <functional>
#include <span>

#include "core/weight_type.h"

namespace tw::model {

// Blocks keep their scales in f16, so they hold nothing much larger than it does.
constexpr float largest_f16 = 65504;

struct Encoder {
  std::string_view name;
  uint32_t file_type;  // general.file_type, of a file that is mostly of this type
  bool has_f16_range;  // if so, a weight must be finite and no larger than largest_f16
  // On one thread. `blocks` needs no alignment.
  void (*encode)(const float* weights, int64_t block_count, char* blocks);

  const WeightType& type() const { return weight_type_named(name); }
};

const Encoder& encoder_named(std::string_view name);

// One that takes each scale from the block's largest magnitude, and fits nothing.
const Encoder& peak_encoder_named(std::string_view name);

// Fills `weights` with those from `first` on. It must not throw.
using ReadWeights = std::function<void(int64_t first, std::span<float> weights)>;

// Encodes `count` weights, which are whole blocks. Returns false if one is outside the type's
// range.
[[nodiscard]] bool encode_in_parallel(const Encoder& encoder, int64_t count,
                                      const ReadWeights& read, char* blocks);

}  // namespace tw::model
