// Linear layers on stored weights: checked problems, in the one form that every back end takes.
#pragma once

#include <span>

#include "common/linear.h"
#include "core/weight_type.h"

namespace tw {

// An [n, k] matrix as a file stores it, in host memory. n and k are positive.
struct StoredWeights {
  const WeightType* type = nullptr;
  int64_t k = 0;
  std::span<const char* const> rows;  // n of them, with no alignment
};

// A back end's own copy of them.
class PackedWeights {
 public:
  explicit PackedWeights(const StoredWeights& stored)
      : type(*stored.type), n(std::ssize(stored.rows)), k(stored.k) {}
  PackedWeights(const PackedWeights&) = delete;
  PackedWeights& operator=(const PackedWeights&) = delete;
  virtual ~PackedWeights() = default;

  const WeightType& type;
  const int64_t n;
  const int64_t k;
};

// m is positive. Positions have not been looked at: the back end refuses those outside a cache.
struct Linear {
  int64_t m = 0;
  const PackedWeights* weights = nullptr;  // made by the same back end
  LinearInput input;
  LinearOutput output;
};

// m is positive. The back end refuses ids outside the matrix.
struct Embedding {
  int64_t m = 0;
  const PackedWeights* weights = nullptr;
  const int32_t* ids = nullptr;
  Matrix out;
};

}  // namespace tw
