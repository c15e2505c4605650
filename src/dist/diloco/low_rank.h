// A matrix as the product of two thin ones, found by power iteration as in PowerSGD.
#pragma once

#include "common/formats.h"
#include "dist/diloco/codec.h"

namespace tw::dist {

// The factors are `rank` vectors as long as a column, then `rank` as long as a row.
inline int64_t factor_elements(MatrixShape shape, int rank) {
  return rank * (shape.rows + shape.columns);
}

inline bool factors_save(MatrixShape shape, int rank) {
  return factor_elements(shape, rank) < shape.rows * shape.columns;
}

void factorise(const float* matrix, MatrixShape shape, int rank, BF16* factors);

// Gives the same bits on every machine, which the matmul kernels do not.
void multiply_factors(const BF16* factors, MatrixShape shape, int rank, float* matrix);

}  // namespace tw::dist
