// Lays out scratch memory.
#pragma once

#include "cpu/kernels.h"

namespace tw::cpu {

// Hands out one piece after another. Given no memory, it only measures.
class Arena {
 public:
  explicit Arena(std::byte* memory = nullptr) : memory_(memory) {}

  [[nodiscard]] int64_t bytes() const { return bytes_; }

  std::byte* take(int64_t bytes) {
    std::byte* taken = memory_ == nullptr ? nullptr : memory_ + bytes_;
    bytes_ += round_up(bytes, cache_line);
    return taken;
  }

  float* take_floats(int64_t count) { return reinterpret_cast<float*>(take(count * word_bytes)); }

  // Long rows are an odd number of cache lines apart, so a column meets every set of the cache.
  Words take_words(int64_t rows, int64_t words) {
    const int64_t lines = divide_up(words * word_bytes, cache_line);
    const int64_t stride = (lines > 4 ? lines | 1 : lines) * cache_line;
    return {take(rows * stride), stride};
  }

 private:
  std::byte* memory_;
  int64_t bytes_ = 0;
};

}  // namespace tw::cpu
