// Attention at many sizes and in many layouts.
#include "conformance/attention_suite.h"
#include "support/system.h"

namespace tw::test {
namespace {

AttentionCase with_heads_of(int64_t head_size, int64_t value_size) {
  return {.heads = 2,
          .queries = 135,
          .keys = 171,
          .head_size = head_size,
          .value_size = value_size,
          .backward = true,
          .causal = head_size % 16 != 0};
}

TEST_P(AttentionConformance, Forward) {
  for (const bool causal : {false, true}) {
    expect_right({.batch = 2, .heads = 2, .queries = 256, .keys = 256, .causal = causal});
    expect_right({.queries = 203, .keys = 277, .lse = false, .causal = causal});
  }
}

TEST_P(AttentionConformance, Backward) {
  for (const bool causal : {false, true}) {
    expect_right(
        {.batch = 2, .heads = 2, .queries = 256, .keys = 256, .backward = true, .causal = causal});
    expect_right({.queries = 203, .keys = 277, .backward = true, .d_lse = true, .causal = causal});
  }
}

TEST_P(AttentionOptions, HeadSizesUpTo64) {
  for (const int64_t size : {1, 8, 33, 40, 64}) {
    expect_right(with_heads_of(size, size));
  }
  expect_right(with_heads_of(48, 7));
}

TEST_P(AttentionConformance, HeadSizesUpTo128) {
  for (const int64_t size : {72, 80, 96, 111, 128}) {
    expect_right(with_heads_of(size, size));
  }
}

TEST_P(AttentionConformance, HeadSizesUpTo256) {
  for (const int64_t size : {129, 192, 256}) {
    expect_right(with_heads_of(size, size));
  }
}

TEST_P(AttentionOptions, NarrowerValues) {
  expect_right(with_heads_of(192, 128));
}

TEST_P(AttentionOptions, WiderValues) {
  expect_right(with_heads_of(24, 256));
}

TEST_P(AttentionOptions, LengthsAroundTileEdges) {
  for (const int64_t queries : {1, 2, 17, 64, 127, 129, 257}) {
    for (const int64_t keys : {1, 15, 63, 128, 129, 385}) {
      expect_right({.queries = queries,
                    .keys = keys,
                    .backward = true,
                    .causal = (queries + keys) % 3 == 0});
    }
  }
}

TEST_P(AttentionConformance, SizesOfZero) {
  expect_right({.batch = 0, .heads = 2, .queries = 5, .keys = 7, .backward = true});
  expect_right({.batch = 2, .heads = 0, .key_heads = 0, .queries = 5, .keys = 7, .backward = true});
  expect_right({.batch = 2, .heads = 2, .queries = 0, .keys = 7, .backward = true});
  expect_right({.batch = 2, .heads = 2, .queries = 3, .keys = 0, .backward = true});
  expect_right({.batch = 2, .heads = 2, .queries = 150, .keys = 0, .backward = true});
}

TEST_P(AttentionOptions, GroupedHeads) {
  for (const auto& [heads, key_heads] : {std::pair{9, 3}, {8, 1}, {14, 2}, {71, 1}}) {
    for (const int64_t queries : {1, 5, 70}) {
      expect_right({.batch = 2,
                    .heads = heads,
                    .key_heads = key_heads,
                    .queries = queries,
                    .keys = 90,
                    .backward = true,
                    .causal = true});
    }
  }
}

// A GPU has too few tasks for its processors, and may slice them.
TEST_P(AttentionConformance, GradientsOfFewLongRows) {
  for (const auto& [queries, keys] : {std::pair{40, 1100}, {300, 70}}) {
    expect_right({.batch = 2,
                  .heads = 3,
                  .key_heads = 1,
                  .queries = queries,
                  .keys = keys,
                  .backward = true,
                  .causal = true});
  }
}

TEST_P(AttentionConformance, FewQueriesAgainstManyKeys) {
  for (const int64_t queries : {1, 3, 16}) {
    expect_right({.heads = 8,
                  .key_heads = 2,
                  .queries = queries,
                  .keys = 3001,
                  .head_size = 128,
                  .lse = queries != 1,
                  .causal = true});
  }
}

// Most parts of the keys, if they are split, are then empty.
TEST_P(AttentionOptions, FewQueriesThatSeeFewOfManyKeys) {
  const AttentionCase few = {.heads = 4, .key_heads = 1, .queries = 2, .keys = 9000};
  AttentionCase problem = few;
  problem.causal = true;
  problem.top_left = true;
  expect_right(problem);
  problem = few;
  problem.window_left = 100;
  problem.sink_tokens = 4;
  expect_right(problem);
  problem = few;
  problem.block_mask = BlockMask{.kept = 0.03};
  expect_right(problem);
}

// Enough that a GPU spreads them over all its processors, and merges the parts.
TEST_P(AttentionOptions, OneQueryAgainstTensOfThousandsOfKeys) {
  expect_right({.heads = 4, .key_heads = 1, .keys = 20'001, .head_size = 128});
}

TEST_P(AttentionOptions, FewQueriesWithWideHeads) {
  expect_right({.heads = 4, .key_heads = 2, .queries = 1, .keys = 1500, .head_size = 256});
}

// A persistent kernel's blocks then take several tiles each, of different lengths.
TEST_P(AttentionOptions, HundredsOfTiles) {
  TW_SKIP_LARGE_CASE_IF_EMULATED();
  for (const bool causal : {false, true}) {
    expect_right({.batch = 9,
                  .heads = 16,
                  .key_heads = 8,
                  .queries = 300,
                  .keys = 300,
                  .backward = causal,
                  .causal = causal});
  }
}

TEST_P(AttentionOptions, HundredsOfTilesOfWhichSomeAreEmpty) {
  TW_SKIP_LARGE_CASE_IF_EMULATED();
  expect_right({.batch = 5,
                .heads = 20,
                .queries = 520,
                .keys = 270,
                .head_size = 128,
                .backward = true,
                .causal = true,
                .block_mask = BlockMask{.kept = 0.4}});
}

TEST_P(AttentionOptions, LongSequences) {
  TW_SKIP_LARGE_CASE_IF_EMULATED();
  expect_right({.queries = 1700, .keys = 2300, .head_size = 128, .backward = true, .causal = true});
}

const AttentionCase for_layouts = {
    .batch = 2, .heads = 4, .key_heads = 2, .queries = 75, .keys = 141, .backward = true};

TEST_P(AttentionConformance, HeadsInsidePositions) {
  AttentionCase problem = laid_out(for_layouts, heads_inside);
  problem.small.transposed = true;
  expect_right(problem);
}

TEST_P(AttentionConformance, PointersAlignedToOneElement) {
  for (const int64_t queries : {1, 75}) {
    AttentionCase problem = laid_out(for_layouts, unaligned);
    problem.queries = queries;
    problem.small = unaligned;
    expect_right(problem);
  }
}

TEST_P(AttentionOptions, OddHeadSizeInAlignedRows) {
  expect_right(laid_out(with_heads_of(37, 51), aligned));
}

TEST_P(AttentionOptions, EachTensorInEachOddLayout) {
  for (const Layout& layout : {Layout{.transposed = true}, Layout{.step = 2}, Layout{.offset = 4},
                               Layout{.reversed = tune::rows}, Layout{.reversed = tune::columns},
                               Layout{.reversed = tune::batches}}) {
    for (Layout AttentionCase::*tensor :
         {&AttentionCase::q, &AttentionCase::k, &AttentionCase::v, &AttentionCase::out}) {
      AttentionCase problem = for_layouts;
      problem.*tensor = layout;
      problem.small = layout;
      problem.d_lse = true;
      expect_right(problem);
    }
  }
}

// The layout of out is d_out's too, which the gradient of a sum repeats along every axis.
// One tensor at a time: equal terms would all round one way, and the tolerance assumes not.
TEST_P(AttentionOptions, StridesOfZero) {
  for (const unsigned axes : {tune::batch_axis, tune::head_axis, tune::rows, tune::columns, 15U}) {
    for (Layout AttentionCase::*tensor :
         {&AttentionCase::q, &AttentionCase::k, &AttentionCase::v, &AttentionCase::out}) {
      AttentionCase problem = for_layouts;
      (problem.*tensor).repeated = axes;
      expect_right(problem);
    }
  }
}

}  // namespace
}  // namespace tw::test
