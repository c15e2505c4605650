// Which keys a query sees, and what is done to their scores.
#include <limits>

#include "conformance/attention_suite.h"

namespace tw::test {
namespace {

const AttentionCase plain = {.batch = 2, .heads = 2, .queries = 150, .keys = 290, .backward = true};

// With more queries than keys, the first ones see nothing when aligned bottom-right.
TEST_P(AttentionConformance, CausalInEitherAlignment) {
  for (const bool top_left : {false, true}) {
    for (const auto& [queries, keys] : {std::pair{70, 333}, {333, 70}, {1, 130}}) {
      expect_right({.queries = queries,
                    .keys = keys,
                    .backward = true,
                    .causal = true,
                    .top_left = top_left});
    }
  }
}

TEST_P(AttentionOptions, Windows) {
  constexpr int64_t most = std::numeric_limits<int64_t>::max();
  for (const auto& [left, right] : std::initializer_list<std::pair<int64_t, int64_t>>{
           {0, 0}, {1, -1}, {-1, 3}, {64, 0}, {127, 128}, {most, most}, {int64_t{1} << 32, 5}}) {
    for (const bool top_left : {false, true}) {
      expect_right({.queries = top_left ? 400 : 300,
                    .keys = top_left ? 300 : 400,
                    .backward = true,
                    .top_left = top_left,
                    .window_left = left,
                    .window_right = right});
    }
  }
}

TEST_P(AttentionOptions, CausalOverridesTheRightWindow) {
  expect_right({.queries = 90, .keys = 90, .causal = true, .window_right = 20});
}

// Where sinks and window meet in one tile, no key may count twice.
TEST_P(AttentionOptions, SinkTokens) {
  for (const int64_t sinks : {1, 4, 128, 150, 100'000}) {
    for (const int64_t queries : {2, 520}) {
      expect_right({.queries = queries,
                    .keys = 520,
                    .backward = true,
                    .causal = true,
                    .window_left = 40,
                    .sink_tokens = sinks});
    }
  }
  expect_right({.queries = 520,
                .keys = 140,
                .backward = true,
                .top_left = true,
                .window_left = 9,
                .sink_tokens = 3});
}

TEST_P(AttentionConformance, MasksOfEachType) {
  for (const DType type : {DType::boolean, DType::f32, DType::f16, DType::bf16}) {
    AttentionCase problem = plain;
    problem.mask = Mask{type};
    expect_right(problem);
  }
}

TEST_P(AttentionOptions, MasksThatBroadcast) {
  for (const unsigned shared : {tune::batch_axis, tune::head_axis, tune::head_axis | tune::rows,
                                tune::columns, tune::batches}) {
    AttentionCase problem = plain;
    problem.mask = Mask{shared == tune::head_axis ? DType::f32 : DType::boolean, shared};
    expect_right(problem);
  }
}

TEST_P(AttentionOptions, MaskOfTwoAxes) {
  AttentionCase problem = plain;
  problem.mask = Mask{.shared = tune::batches};
  AttentionTrial trial = make_trial(problem);
  AttentionCall call = trial.call();
  call["mask"] = dense_tensor(call["mask"].data, DType::boolean, device(), Sizes{150, 290});
  run(call);
  expect_right_result(trial);
}

TEST_P(AttentionOptions, MasksInOddLayouts) {
  for (const Layout& layout : {unaligned, Layout{.transposed = true}, Layout{.reversed = 15}}) {
    for (const DType type : {DType::boolean, dtype()}) {
      AttentionCase problem = plain;
      problem.mask = Mask{type, 0, layout};
      expect_right(problem);
    }
  }
}

TEST_P(AttentionOptions, BlockMasksOfEachShape) {
  for (const auto& [rows, columns] :
       {std::pair{16, 16}, {64, 64}, {128, 128}, {32, 256}, {256, 32}, {65536, 128}}) {
    expect_right({.heads = 4,
                  .key_heads = 2,
                  .queries = 300,
                  .keys = 530,
                  .backward = true,
                  .causal = rows == 64,
                  .block_mask = BlockMask{rows, columns}});
  }
}

TEST_P(AttentionConformance, BlockMasksFromEmptyToFull) {
  for (const double kept : {0.0, 0.3, 1.0}) {
    AttentionCase problem = plain;
    problem.block_mask = BlockMask{.kept = kept, .shared = tune::batch_axis};
    expect_right(problem);
  }
}

TEST_P(AttentionOptions, BlockMasksDifferWithinAGroupOfHeads) {
  expect_right(
      {.heads = 8, .key_heads = 2, .queries = 2, .keys = 1100, .block_mask = BlockMask{16, 64}});
}

TEST_P(AttentionConformance, SoftCap) {
  for (const double cap : {0.5, 50.0}) {
    AttentionCase problem = plain;
    problem.scale = 0.5;
    problem.soft_cap = cap;
    expect_right(problem);
  }
}

TEST_P(AttentionConformance, Alibi) {
  for (const Sizes& slopes : {Sizes{2}, Sizes{2, 2}, Sizes{2, 1}}) {
    AttentionCase problem = plain;
    problem.alibi = slopes;
    problem.causal = slopes.size() == 1;
    problem.top_left = slopes.back() == 1;
    expect_right(problem);
  }
}

TEST_P(AttentionConformance, Dropout) {
  for (const double chance : {0.1, 0.9}) {
    AttentionCase problem = plain;
    problem.key_heads = 1;
    problem.dropout = chance;
    problem.device_seed = chance > 0.5;
    expect_right(problem);
  }
}

}  // namespace
}  // namespace tw::test
