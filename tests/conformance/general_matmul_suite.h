// What the tests of matmul's further types and options share. Each case names its own types.
#pragma once

#include "conformance/matmul_suite.h"

namespace tw::test {

using Args = tw_matmul_args;
using tune::Sizes;

// One f32 scale for each block of a [rows, columns] operand.
inline Addend blocks_of(int64_t rows, int64_t columns, int64_t block_rows, int64_t block_columns,
                        DType dtype = DType::f32, const Layout& layout = {}) {
  return {{divide_up(rows, block_rows), divide_up(columns, block_columns)}, dtype, layout};
}

// `problem` with both operands in e4m3, laid out as in a linear layer.
inline MatmulCase in_fp8(MatmulCase problem) {
  problem.dtype = DType::e4m3;
  problem.a = problem.out = aligned;
  problem.b = transposed(aligned);
  return problem;
}

// `problem` in e4m3, with a scale for each 1 x 128 of a and each 128 x 128 of b.
inline MatmulCase block_scaled(MatmulCase problem) {
  problem.scale_a = blocks_of(problem.m, problem.k, 1, 128);
  problem.scale_b = blocks_of(problem.k, problem.n, 128, 128);
  return in_fp8(problem);
}

class GeneralConformance : public MatmulConformance {
 protected:
  static MatmulTrial make_trial(const MatmulCase& problem) { return {context(), problem}; }

  using MatmulConformance::expect_right;
  static void expect_right(const MatmulCase& problem) {
    MatmulTrial trial = make_trial(problem);
    expect_right(trial);
  }
};

}  // namespace tw::test
