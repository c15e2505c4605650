// Stream-K, forced on sizes where the cost model would not take it.
#include "conformance/matmul_suite.h"
#include "core/format.h"

namespace tw::test {
namespace {

class MatmulStreamK : public MatmulConformance {
 protected:
  static std::vector<std::string> kernels() {
    if (GetParam().family != "hopper") {
      return {fmt::format("portable tile_m=64 tile_n=64 tile_k={} warps_m=2 warps_n=2 stages=3",
                          128 / info(dtype()).size)};
    }
    const std::string tile = fmt::format("hopper tile_k={}", dtype() == DType::i8 ? 128 : 64);
    return {tile + " warps_m=8", tile + " warps_m=8 cluster_m=2",
            tile + " tile_m=64 tile_n=32 swap=1"};
  }

  // Whoever finishes a tile, it has the same bits.
  static void expect_right_and_steady(const MatmulCase& problem, int waves) {
    MatmulTrial trial = make_trial(problem);
    for (const std::string& tile : kernels()) {
      const std::string kernel = fmt::format("{} stream_k={}", tile, waves);
      tw_context forced = context();
      forced.kernel = kernel.c_str();
      trial.reset_output();
      for (int repeat = 0; repeat < (device().kind == TW_CUDA ? 8 : 2); ++repeat) {
        trial.call().run(forced);
        tune::require_ok(tw_synchronize(&forced));
        if (repeat == 0) {
          expect_right_result(trial);
        }
        EXPECT_TRUE(trial.out.matches_device()) << kernel;
      }
    }
  }
};

INSTANTIATE_TEST_SUITE_P(, MatmulStreamK, testing::ValuesIn(gpu_targets(matmul_types)),
                         testing::PrintToStringParamName());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(MatmulStreamK);

TEST_P(MatmulStreamK, FewTilesInManyPieces) {
  expect_right_and_steady({.m = 70, .n = 136, .k = 1391, .alpha = 2, .bias = tune::Addend{{136}}},
                          1);
  expect_right_and_steady({.m = 9, .n = 8, .k = 40, .a_batch = {3}}, 2);
}

// Too much for the simulator, which leaves out what is called Huge.
TEST_P(MatmulStreamK, HugeOutputWithWholeTilesFirst) {
  for (const int waves : {1, 2, 1000}) {
    expect_right_and_steady({.m = 2900, .n = 2504, .k = 712}, waves);
  }
}

}  // namespace
}  // namespace tw::test
