// What only the CPU can be asked: other thread counts, and operands at the very edge of a page.
#include "conformance/matmul_suite.h"
#include "conformance/page_end.h"

namespace tw::test {
namespace {

class MatmulOnCpu : public MatmulConformance {
 protected:
  void TearDown() override { tw_set_thread_count(0); }
};

INSTANTIATE_TEST_SUITE_P(, MatmulOnCpu, testing::ValuesIn(cpu_targets(matmul_types)),
                         testing::PrintToStringParamName());

TEST_P(MatmulOnCpu, NothingIsReadPastAnInputsEnd) {
  for (MatmulCase problem : one_of_each_kind()) {
    problem.beta = 1;
    problem.c = Addend{{problem.m, problem.n}};
    problem.bias = Addend{{problem.n}};
    for (const int order : {0, 1, 2, 3}) {
      problem.a.transposed = order % 2 == 1;
      problem.b.transposed = order / 2 == 1;
      MatmulTrial trial = make_trial(problem);
      MatmulCall call = trial.call();
      const std::array moved = {AtPageEnd(call.a), AtPageEnd(call.b), AtPageEnd(call.c.value()),
                                AtPageEnd(call.bias.value())};
      run(call);
      expect_right_result(trial);
    }
  }
}

TEST_P(MatmulOnCpu, AnyThreadCount) {
  for (const int32_t count : {1, 3, 16}) {
    ASSERT_EQ(tw_set_thread_count(count), TW_OK);
    expect_right({.m = 410, .n = 430, .k = 300});
    expect_right({.m = 7, .n = 1100, .k = 900, .b = {.transposed = count == 3}});
    expect_right({.m = 40, .n = 50, .k = 60, .a_batch = {23}, .b_batch = {23}});
  }
}

}  // namespace
}  // namespace tw::test
