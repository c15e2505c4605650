// Attention's products, on matmul's micro-kernels and packing.
#pragma once

#include "cpu/attention/sequences.h"

namespace tw::cpu {

// sums = a * b, or sums += a * b. Whole vectors of columns are written.
struct Product {
  ConstWords a;  // as rows
  ConstWords b;  // as a panel of any width
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t words = 0;
  Words sums;
  bool adds = false;
};

void multiply(const Kernels& kernels, const Product& product, Prefetcher& ahead);

// Hands out a worker's scratch. Given none, it only measures.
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

// A block of keys or values, packed for products that have a column for each key.
class KeyColumns {
 public:
  KeyColumns(const Kernels& kernels, int size, int keys, Arena& arena);

  void pack(const KeyRows& from, const Runs& runs) const;

  // scores = a * transposed block
  void multiply(ConstWords a, int rows, const Runs& runs, Words scores, Prefetcher& ahead) const;

 private:
  const Kernels& kernels_;
  int64_t words_;
  Words panel_;
};

// A block of keys or values, packed for products that sum over the keys.
class KeyDepth {
 public:
  KeyDepth(const Kernels& kernels, int size, int keys, Arena& arena);

  void pack(const KeyRows& from, const Runs& runs) const;

  // sums += weights * block
  void multiply(ConstWords weights, int rows, const Runs& runs, Words sums,
                Prefetcher& ahead) const;

 private:
  const Kernels& kernels_;
  int size_;
  Words panel_;
};

// Rounds f32 sums into a matrix.
inline void store_sums(const Kernels& kernels, ConstWords sums, int rows, int columns,
                       const Matrix& to) {
  kernels.finish({.out = to, .c = {}, .bias = {}},
                 {.words = sums, .rows = rows, .columns = columns});
}

}  // namespace tw::cpu
