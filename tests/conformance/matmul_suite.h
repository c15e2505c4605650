// What matmul's conformance tests share.
#pragma once

#include "conformance/targets.h"
#include "tune/matmul_trial.h"

namespace tw::test {

using tune::Addend;
using tune::Layout;
using tune::MatmulCall;
using tune::MatmulCase;
using tune::MatmulTrial;
using tune::Operand;
using tune::Values;

inline const std::vector<DType> matmul_types = {DType::f32, DType::f16, DType::bf16, DType::i8};

constexpr Layout transposed(Layout layout, bool wanted = true) {
  layout.transposed = wanted;
  return layout;
}

// `problem` with a, b and out all in this layout.
MatmulCase laid_out(MatmulCase problem, const Layout& layout);

// One size for each path that a back end is likely to have: tiled, few rows, few columns, small.
// None is a multiple of a tile.
std::vector<MatmulCase> one_of_each_kind();

class MatmulConformance : public TargetTest {
 protected:
  // `problem` in the target's type.
  static MatmulTrial make_trial(MatmulCase problem);

  // Runs the call and waits for it.
  static void run(const MatmulCall& call);

  // Checks the output of a call that has finished, and that its inputs are as they were.
  static void expect_right_result(MatmulTrial& trial);

  static void expect_right(MatmulTrial& trial);
  static void expect_right(const MatmulCase& problem);

  // The types that the target's operands can be multiplied into.
  static std::vector<DType> output_types();

  // The default output type if it is a float, as most activations need; else bf16.
  static DType float_output_type() { return info(dtype()).is_float() ? dtype() : DType::bf16; }
};

}  // namespace tw::test
