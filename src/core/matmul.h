// The matmul descriptor: a checked problem, in the one form that every back end takes.
#pragma once

#include <array>

#include "common/matrix.h"

namespace tw {

// A back end's own copy of a [k, n] matrix.
class PackedMatrix {
 public:
  virtual ~PackedMatrix() = default;
};

// epilogue.out[m, n] = epilogue(a[m, k] * b[k, n]) for each matrix of the batch.
//
// a and b share a type: f32, f16, bf16 or i8. The epilogue's types are those or i32.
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

  // The product that sets one f32 to 0.
  static Matmul clearing(void* place) {
    Matmul problem = {.m = 1, .n = 1, .k = 0, .batch = {}, .a = {}, .b = {}, .epilogue = {}};
    problem.epilogue.out.data = place;
    return problem;
  }

  // Those that step through the batch. The ones from `first_view_of_b` on have no rows along M.
  static constexpr int first_view_of_b = 4;
  std::array<Matrix*, 5> views() { return {&a, &epilogue.out, &epilogue.c, &epilogue.bias, &b}; }

  // Whether rows of several matrices may be taken as those of one.
  static constexpr bool can_join_rows() { return true; }

  // The same work as out' = b' * a'. Not for a packed b.
  [[nodiscard]] Matmul transposed() const {
    return {n, m, k, batch, b.transposed(), a.transposed(), nullptr, epilogue.transposed()};
  }
};

}  // namespace tw
