// What the linear layer's conformance tests share. Their names end in the weights' type, as in
// cpu_avx2_q4_0.
#pragma once

#include "conformance/targets.h"
#include "tune/linear_trial.h"

namespace tw::test {

using tune::Layout;
using tune::LinearCall;
using tune::LinearCase;
using tune::LinearTrial;
using tune::Residual;
using tune::Role;
using tune::RopeCase;

inline constexpr std::array float_types = {DType::f32, DType::f16, DType::bf16};

// A value of M for streaming the weights, and one for tiles. A GPU compiles a kernel for each.
inline constexpr std::array<int64_t, 2> few_and_many = {3, 70};

struct LinearTarget : Target {
  const char* weights;
};

std::ostream& operator<<(std::ostream& stream, const LinearTarget& target);

class LinearTest : public testing::TestWithParam<LinearTarget> {
 protected:
  static tw_context context() { return GetParam().context(); }
  static const WeightType& type() { return weight_type_named(GetParam().weights); }
  static bool is_quantized() { return type().block_size > 1; }

  // `problem` with the target's type of weights, and K rounded up to whole blocks.
  static LinearTrial make_trial(LinearCase problem);

  // Runs the call and waits for it.
  static void run(const LinearCall& call);

  // Checks the outputs of a call that has finished, and that its inputs are as they were.
  static tune::Verdict expect_right_result(LinearTrial& trial);

  // Uploads what a test changed, runs the call and checks it.
  static tune::Verdict expect_right(LinearTrial& trial);
  static tune::Verdict expect_right(const LinearCase& problem);

  // The same with few rows, and with many.
  static void expect_right_for_any_m(LinearCase problem);
};

// What depends on how weights are stored: for every type.
class LinearTypes : public LinearTest {};

// All else: for a quantised type and a plain one, and on the CPU for one more of each.
class LinearSteps : public LinearTest {};

// Sets each element of a matrix on the host to change(row, column, its value).
void change_elements(const tune::Operand& matrix,
                     const std::function<double(int64_t, int64_t, double)>& change);

}  // namespace tw::test
