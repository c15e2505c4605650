// Weights that are packed once: panels of nr columns, each contiguous over all of K.
#pragma once

#include "core/dtype.h"
#include "core/matmul.h"
#include "cpu/kernels.h"
#include "cpu/memory.h"

namespace tw::cpu {

// The panels hold words, ready for the micro-kernels. But if words are wider than elements, they
// hold elements: widening those at each use is faster than reading twice the memory.
class Packed final : public PackedMatrix {
 public:
  Packed(const Kernels& kernels, const Matrix& b, int64_t k, int64_t n);

  [[nodiscard]] const Kernels& kernels() const { return kernels_; }

  // `depth` rows from `k` on, of the panel that starts at `column`.
  [[nodiscard]] Lines panel(int64_t column, int64_t k, int64_t depth) const {
    const int64_t width = smaller<int64_t>(kernels_.sizes.nr, padded_n_ - column);
    return {address(column, k, width), 1, width, width, depth};
  }

 private:
  [[nodiscard]] std::byte* address(int64_t column, int64_t k, int64_t width) const {
    return memory_.get() + (column * padded_k_ + k * width) * info(kernels_.dtype).size;
  }

  void fill(const Lines& from, int64_t column, int64_t k);

  const Kernels& kernels_;
  int64_t padded_k_;
  int64_t padded_n_;
  Memory memory_;
};

}  // namespace tw::cpu
