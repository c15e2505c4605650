// Attention's products, on matmul's micro-kernels and packing.
#pragma once

#include "cpu/attention/arena.h"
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

// About how often `multiply` steps its prefetcher.
int64_t count_steps(const Kernels& kernels, const Product& product);

void multiply(const Kernels& kernels, const Product& product, Prefetcher& ahead);

// A block of keys or values, packed for products that have a column for each key.
class KeyColumns {
 public:
  KeyColumns(const Kernels& kernels, int size, const Extent& extent, Arena& arena);

  void pack(const KeyRows& from, const Runs& runs) const;

  // scores = a * transposed block
  void multiply(ConstWords a, int rows, const Runs& runs, Words scores, Prefetcher& ahead) const;

 private:
  const Kernels& kernels_;
  int64_t words_;
  int64_t chain_;  // words that are summed in one go
  Words panel_;
};

// A block of keys or values, packed for products that sum over the keys.
class KeyDepth {
 public:
  KeyDepth(const Kernels& kernels, int size, const Extent& extent, Arena& arena);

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
