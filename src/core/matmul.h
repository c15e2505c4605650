// The matmul descriptor: a checked problem, in the one form that every back end takes.
#pragma once

#include "common/matrix.h"

namespace tw {

// A back end's own copy of a [k, n] matrix.
class PackedMatrix {
 public:
  virtual ~PackedMatrix() = default;
};

// epilogue.out[m, n] = epilogue(a[m, k] * b[k, n]) for each matrix of the batch.
//
// m, n and the batch's sizes are positive; k may be 0. The stride of an axis of size 1 is 0.
struct Matmul {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  Batch batch;
  Matrix a;
  Matrix b;                                // only its type is set if packed_b is
  const PackedMatrix* packed_b = nullptr;  // made by the same back end
  Epilogue epilogue;

  // The same work as out' = b' * a'. Not for a packed b.
  [[nodiscard]] Matmul transposed() const {
    return {n, m, k, batch, b.transposed(), a.transposed(), nullptr, epilogue.transposed()};
  }
};

}  // namespace tw
