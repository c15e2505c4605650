// The linear layer on every instruction that this machine has, and on any number of threads.
#include <numeric>
#include <utility>

#include "conformance/linear_suite.h"
#include "core/device.h"
#include "cpu/isa/ports.h"
#include "cpu/linear/arena.h"
#include "cpu/linear/layout.h"

namespace tw::test {
namespace {

class CpuLinear : public LinearTest {
 protected:
  void TearDown() override { tw_set_thread_count(0); }
};

std::vector<LinearTarget> instruction_targets() {
  std::vector<LinearTarget> targets;
  for (const auto port : cpu::ports) {
    for (const cpu::Kernels& kernels : port()) {
      for (const char* weights : weight_type_names()) {
        const bool is_plain = weight_type_named(weights).block_size == 1;
        if (kernels.is_available() &&
            kernels.dtype == (is_plain ? parse_dtype(weights) : DType::i8)) {
          targets.push_back({{cpu_device, std::string(kernels.name), DType::f32}, weights});
        }
      }
    }
  }
  return targets;
}

std::vector<float> outputs_of(const LinearTrial& trial) {
  const auto* outputs = static_cast<const float*>(trial.operands[Role::out].on_host().data);
  return {outputs, outputs + trial.problem.m * trial.problem.n};
}

INSTANTIATE_TEST_SUITE_P(, CpuLinear, testing::ValuesIn(instruction_targets()), TargetName());

TEST_P(CpuLinear, IsTheOneThatRuns) {
  expect_right_for_any_m({.n = 70, .k = 289, .x_is_exact = true});
  EXPECT_EQ(tw_last_kernel(), GetParam().family);
}

// Some instructions add in 16 bits, which the largest levels on both sides must not overflow.
TEST_P(CpuLinear, TheLargestLevels) {
  LinearTrial trial = make_trial({.m = 2, .n = 1, .k = 32, .x_is_exact = true});
  const auto total = [&] {
    const std::vector<float> weights = trial.weights.decoded_row(0);
    return std::accumulate(weights.begin(), weights.end(), 0.0);
  };
  for (char& byte : trial.weights.row(0)) {
    for (const char candidate : {'\x77', '\x7f', '\xff'}) {
      const double before = total();
      const char old = std::exchange(byte, candidate);
      byte = total() > before && total() < 1e20 ? candidate : old;
    }
  }
  trial.pack(context());
  change_elements(trial.operands[Role::x],
                  [](int64_t row, int64_t, double) { return row == 0 ? 127 : -127; });
  expect_right(trial);
}

TEST_P(CpuLinear, RowsDoNotDependOnTheirNumber) {
  // Plain weights add in longer runs for many rows, which shows only past 32 of K.
  LinearTrial trial =
      make_trial({.m = 70, .n = 70, .k = is_quantized() ? 512 : 32, .norm = TW_NORM_RMS});
  expect_right(trial);
  LinearCall first_row = trial.call();
  first_row.views[Role::x].shape[0] = 1;
  first_row.views[Role::out].shape[0] = 1;
  run(first_row);
  EXPECT_TRUE(trial.outputs_are_unchanged());
}

TEST_P(CpuLinear, RefusesAnotherKernelThanThePackers) {
  const LinearTrial trial = make_trial({});
  tw_context other = context();
  other.kernel = "another";
  const LinearCall call = trial.call();
  EXPECT_EQ(tw_linear(&other, &call.args), TW_ERROR_ARGUMENT);
  EXPECT_NE(std::string(tw_last_error()).find(GetParam().family), std::string::npos);
}

class CpuLinearThreads : public CpuLinear {};

INSTANTIATE_TEST_SUITE_P(, CpuLinearThreads,
                         testing::Values(LinearTarget{{cpu_device, "", DType::f32}, "q4_0"},
                                         LinearTarget{{cpu_device, "", DType::f32}, "f16"}),
                         TargetName());

TEST_P(CpuLinearThreads, AnyCountGivesTheSameBits) {
  // Private rows, shared ones, too few strips to go round, and more than one batch.
  for (const auto [m, n, k] : {std::array{1, 4100, 1024}, std::array{5, 1300, 1024},
                               std::array{200, 130, 1024}, std::array{130, 8, 24576}}) {
    ASSERT_EQ(tw_set_thread_count(1), TW_OK);
    LinearTrial trial = make_trial({.m = m, .n = n, .k = k, .norm = TW_NORM_RMS});
    expect_right(trial);
    for (const int32_t count : {2, 7}) {
      ASSERT_EQ(tw_set_thread_count(count), TW_OK);
      LinearTrial again = make_trial(trial.problem);
      expect_right(again);
      EXPECT_EQ(outputs_of(again), outputs_of(trial)) << trial.problem.label() << " on " << count;
    }
  }
}

TEST(CpuLinearMemory, CommonTypesTakeLittleMoreThanInTheFile) {
  const auto growth = []<class Block>(Block) {
    return static_cast<double>(sizeof(cpu::PackedBlock<Block>)) / cpu::strip_columns /
           sizeof(Block);
  };
  EXPECT_EQ(growth(BlockQ40{}), 1);
  EXPECT_EQ(growth(BlockQ80{}), 1);
  EXPECT_EQ(growth(BlockQ6K{}), 1);
  EXPECT_LT(growth(BlockQ4K{}), 1.03);
  EXPECT_LT(growth(BlockQ5K{}), 1.03);
}

TEST(CpuLinearMemory, FreeingABlockLeavesItsNeighboursWhole) {
  constexpr size_t bytes = 50'001;
  std::array<std::shared_ptr<std::byte>, 3> blocks;
  for (auto& block : blocks) {
    block = cpu::allocate_from_arena(bytes);
    std::fill_n(block.get(), bytes, std::byte{1});
  }
  blocks[1].reset();
  for (const auto& block : {blocks[0], blocks[2]}) {
    EXPECT_EQ(std::count(block.get(), block.get() + bytes, std::byte{1}), bytes);
  }
}

}  // namespace
}  // namespace tw::test
