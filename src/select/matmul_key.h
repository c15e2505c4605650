// What tells one matmul from another in the log and among tuned picks.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "core/general_matmul.h"

namespace tw::select {

// In the order of tw_activation.
inline constexpr auto key_activations = std::to_array<std::string_view>(
    {"none", "relu", "gelu", "gelu_tanh", "silu", "abs", "leaky_relu", "clipped_relu", "clamp",
     "sigmoid", "tanh", "scaled_gelu", "swish"});

// Users store these words with their picks, so a word keeps its meaning: see docs/tuning.md.
struct MatmulKey {
  std::string kind;  // all but the sizes: "a=bf16:rows b=bf16:columns out=bf16:rows"
  std::array<int64_t, 4> sizes = {};  // m, n, k and the batch

  // "m=16 n=4096 k=4096 batch=1", and then the kind.
  [[nodiscard]] std::string text() const;

  // The reverse, which does not look into the kind.
  static MatmulKey parse(std::string_view text);
};

// A product with a column-major output is known by its transpose, which is the same work.
bool is_known_transposed(const GeneralMatmul& problem);

MatmulKey key_of(const GeneralMatmul& problem);

inline MatmulKey key_of(const Matmul& problem) {
  return key_of(GeneralMatmul::of(problem));
}

}  // namespace tw::select
