// The model's arithmetic, in the library's public ops, with the memory that it works in.
#pragma once

#include "model/run/weights.h"

namespace tw::model {

// Neighbouring tokens of the sequence. All its tensors are i32 in the device's memory.
struct Chunk {
  tw_tensor ids;
  tw_tensor positions;
  int64_t keys = 0;  // the tokens up to its end; with `length`, a bound on them
  const tw_tensor* length = nullptr;
  int64_t wanted = 0;  // how many of its last tokens need logits
};

class Transformer {
 public:
  // For chunks of up to `rows` tokens. Both references must outlive this object.
  Transformer(const Weights& weights, const Stream& stream, int64_t rows, int64_t context);

  // The bytes that it allocates for each of those rows.
  static int64_t bytes_per_row(const Weights& weights);

  // Queues the layers, which add the chunk to the cache. Gives the wanted tokens' final states.
  tw_tensor run(const Chunk& chunk) const;

  void find_logits(const tw_tensor& states, const tw_tensor& logits) const;

 private:
  struct Cache {
    tw_tensor keys;  // [Hkv, context, D]
    tw_tensor values;
  };

  void project_and_turn(const Layer& layer, const Cache& cache, const Chunk& chunk) const;
  void project_normalize_and_turn(const Layer& layer, const Cache& cache, const Chunk& chunk) const;
  void attend(const Cache& cache, const Chunk& chunk, int64_t first, int64_t count) const;
  void gate(const Layer& layer, const tw_tensor& states) const;

  tw_linear_args normalized(const tw_tensor& x, const Array& norm, const Projection& projection,
                            const tw_tensor* out) const;
  tw_tensor project_apart(const tw_tensor& x, const Array& norm,
                          std::span<const Projection> projections) const;
  void add_projected(const Array& x, const Projection& projection, const tw_tensor& states) const;

  const Weights& weights_;
  const Settings& settings_;
  const tw_context* context_;

  Array states_;  // each [rows, a width]
  Array queries_;
  Array attended_;
  Array gated_;
  Array unfused_;  // projections that a second op finishes
  Array caches_;   // [2 * layers * Hkv, context, D]
};

}  // namespace tw::model
