// The f32 sums for one key head's d_k and d_v.
#pragma once

#include <algorithm>
#include <cstring>
#include <functional>

#include "cpu/attention/backward_plan.h"
#include "cpu/attention/products.h"
#include "cpu/attention/softmax.h"

namespace tw::cpu {

// They are transposed, so that vectors run along the keys here too, and kept block by block.
class KeySums {
 public:
  KeySums(const BackwardPlan& plan, Arena& arena)
      : plan_(plan),
        rows_(plan.forward.head_size + plan.forward.value_size),
        words_(arena.take_words(rows_ * divide_up(plan.extent.keys, block_keys),
                                plan.extent.keys_in_block())) {}

  [[nodiscard]] Words d_k(int key) const {
    return words_.from(key / block_keys * rows_, key % block_keys);
  }
  [[nodiscard]] Words d_v(int key) const { return d_k(key).from(plan_.forward.head_size, 0); }

  void clear(int keys) const {
    std::memset(words_.data, 0, divide_up(keys, block_keys) * rows_ * words_.stride);
  }

  void add(const KeySums& more, int key) const {
    std::transform(floats_at(d_k(key), 0), floats_at(d_k(key), rows_), floats_at(more.d_k(key), 0),
                   floats_at(d_k(key), 0), std::plus());
  }

  void store(int batch, int key_head, const Sequence& sequence, int key) const {
    const int keys = smaller(block_keys, sequence.keys - key);
    const auto to = [&](const Matrix& matrix) {
      return head_rows(matrix, batch, key_head, sequence.first_key + key).transposed();
    };
    store_sums(plan_.kernels, d_k(key), plan_.forward.head_size, keys, to(plan_.problem.d_k));
    store_sums(plan_.kernels, d_v(key), plan_.forward.value_size, keys, to(plan_.problem.d_v));
  }

 private:
  const BackwardPlan& plan_;
  int64_t rows_;
  Words words_;
};

}  // namespace tw::cpu
