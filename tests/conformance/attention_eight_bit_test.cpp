// 8-bit attention, whose error is bounded in the norm.
#include "conformance/attention_suite.h"
#include "support/system.h"

namespace tw::test {
namespace {

const AttentionCase eight_bit = {
    .heads = 2, .queries = 260, .keys = 700, .head_size = 128, .eight_bit = true};

TEST_P(AttentionConformance, EightBit) {
  for (const bool causal : {false, true}) {
    AttentionCase problem = eight_bit;
    problem.causal = causal;
    problem.lse = causal;
    expect_right(problem);
  }
}

TEST_P(AttentionOptions, EightBitAt4096Keys) {
  AttentionCase problem = eight_bit;
  problem.keys = 4096;
  expect_right(problem);
}

TEST_P(AttentionOptions, EightBitWithOtherHeadSizes) {
  for (const int64_t size : {40, 64, 80, 256}) {
    AttentionCase problem = laid_out(eight_bit, heads_inside);
    problem.key_heads = 1;
    problem.head_size = size;
    expect_right(problem);
  }
}

// The scale keeps the scores' deviation at 1.
TEST_P(AttentionOptions, EightBitWithOutlierChannels) {
  AttentionCase problem = eight_bit;
  problem.key_outliers = 16;
  problem.scale = 1 / std::sqrt(126 + 2 * 16 * 16);
  expect_right(problem);
}

TEST_P(AttentionOptions, EightBitWithALargeMeanInK) {
  AttentionCase problem = eight_bit;
  problem.batch = 2;
  problem.key_mean = 20;
  expect_right(problem);
}

// A mean that was taken across sequences, or past a length, would fit none of them.
TEST_P(AttentionOptions, EightBitWithAMeanForEachSequence) {
  for (const KeyStore store : {KeyStore::packed, KeyStore::cached}) {
    AttentionCase problem = ragged(store);
    problem.head_size = 128;
    problem.eight_bit = true;
    problem.key_mean = 20;
    expect_right(problem);
    problem.key_lengths = {0, 200, 1};
    expect_right(problem);
  }
}

TEST_P(AttentionOptions, EightBitWithBlockMasks) {
  for (const int32_t size : {64, 128}) {
    AttentionCase problem = eight_bit;
    problem.block_mask = BlockMask{size, size, 0.3};
    expect_right(problem);
  }
}

// Each later key weighs 2e-6 of the first, and together they are a tenth of the whole. There are
// enough heads that a GPU does not split the keys.
TEST_P(AttentionOptions, EightBitKeepsALongTailBehindASink) {
  TW_SKIP_LARGE_CASE_IF_EMULATED();
  AttentionTrial trial = make_trial({.heads = 72,
                                     .key_heads = 1,
                                     .queries = 17,
                                     .keys = 50'000,
                                     .head_size = 8,
                                     .eight_bit = true,
                                     .scale = 1.0 / 8});
  trial["q"].fill(1);
  trial["k"].fill(0);
  trial["v"].fill(1);
  for (int64_t column = 0; column < 8; ++column) {
    reference::store(trial["k"].on_host(), {column, 0}, 13);
  }
  trial.upload();
  run(trial.call());
  trial["out"].download();
  EXPECT_NEAR(reference::load(trial["out"].on_host(), {0, 0}), 1, 0.039);
}

TEST_P(AttentionOptions, EightBitOverHundredsOfTiles) {
  TW_SKIP_LARGE_CASE_IF_EMULATED();
  AttentionCase problem = eight_bit;
  problem.batch = 6;
  problem.heads = 24;
  problem.keys = 260;
  problem.causal = true;
  expect_right(problem);
}

// Their scales would be zero, or overflow when they are inverted.
TEST_P(AttentionOptions, EightBitWithOperandsOfZeroOrNearIt) {
  for (const char* name : {"q", "k", "v"}) {
    for (const double value : {0.0, 1e-23}) {
      AttentionTrial trial = make_trial(eight_bit);
      trial[name].fill(value);
      trial.upload();
      expect_right(trial);
    }
  }
}

}  // namespace
}  // namespace tw::test
