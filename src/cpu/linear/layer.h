// The steps on either side of a linear layer's products.
#pragma once

#include "cpu/linear/weights.h"

namespace tw::cpu {

class Layer {
 public:
  // Fails for a position outside a cache.
  explicit Layer(const Linear& problem);

  // A prepared row is a row of x as Weights::encode leaves it, and then RoPE's turns for it.
  // `buffer` takes buffer_bytes. Both sizes are whole cache lines.
  void prepare(int64_t row, std::byte* buffer, std::byte* prepared) const;

  // Asks for the memory that `finish` is soon to read and write.
  void prefetch_outputs(int64_t row, int64_t rows, int64_t strip) const;

  // Writes a strip's outputs for rows from `row` on, whose prepared rows follow one another.
  void finish(std::span<StripSums> sums, int64_t row, int64_t strip,
              const std::byte* prepared) const;

  const Weights& weights;
  const int64_t m;
  const int64_t buffer_bytes;
  const int64_t prepared_bytes;

 private:
  void finish_heads(StripSums& sums, int64_t row, int64_t column, int64_t columns,
                    const std::byte* prepared) const;

  // Copies, so that a worker gets all that it needs with the Layer itself.
  LinearInput input_;
  LinearOutput output_;
};

}  // namespace tw::cpu
