// Attention on numbers that break a careless softmax.
#include <limits>

#include "conformance/attention_suite.h"

namespace tw::test {
namespace {

using reference::store;

TEST_P(AttentionConformance, ScalesOfAnySizeAndSign) {
  for (const double scale : {0.0, -0.2, 1e-6, 6.0}) {
    expect_right({.queries = 140, .keys = 300, .backward = true, .scale = scale, .causal = true});
    expect_right({.queries = 1, .keys = 1300, .scale = scale});
  }
}

// Keys past the end of a tile score 0, which would then outweigh all others.
TEST_P(AttentionConformance, AllScoresFarBelowZero) {
  for (const int64_t queries : {1, 70}) {
    AttentionTrial trial = make_trial({.queries = queries, .keys = 141, .backward = true});
    trial["q"].fill(4);
    trial["k"].fill(-4);
    trial.upload();
    expect_right(trial);
  }
}

// Each tile of keys raises the running maximum, by a little or by more than f32's exponent holds.
TEST_P(AttentionConformance, ScoresThatKeepRising) {
  for (const double step : {0.01, 1.0}) {
    AttentionTrial trial = make_trial({.queries = 70, .keys = 900});
    for (int64_t row = 0; row < 900; ++row) {
      store(trial["q"].on_host(), {0, row % 70}, 8);
      store(trial["k"].on_host(), {0, row}, step * static_cast<double>(row));
    }
    trial.upload();
    expect_right(trial);
  }
}

// A GPU may split each into parts, which could overflow, underflow or be NaN.
TEST_P(AttentionConformance, ValuesAtTheEndsOfF32) {
  if (dtype() != DType::f32) {
    GTEST_SKIP() << "the other types lack these values";
  }
  AttentionTrial trial = make_trial({.queries = 20, .keys = 80});
  trial["q"].fill(0);
  trial["v"].fill(0x1.234566p-125);
  store(trial["v"].on_host(), {0, 3}, std::numeric_limits<float>::max());
  store(trial["v"].on_host(), {1, 35}, -INFINITY);
  trial.upload();
  run(trial.call());
  trial["out"].download();
  const auto out = [&](int64_t column) {
    return reference::load(trial["out"].on_host(), {column, 7});
  };
  EXPECT_FLOAT_EQ(out(0), std::numeric_limits<float>::max() / 80);
  EXPECT_EQ(out(1), -INFINITY);
  EXPECT_NEAR(out(2), 0x1.234566p-125, 0x1p-145);
}

// The rounding of a score's product with the scale is by then more than any exponent holds.
TEST_P(AttentionConformance, ScoresOfBillions) {
  for (const int64_t queries : {1, 70}) {
    AttentionTrial trial = make_trial({.queries = queries, .keys = 300, .head_size = 64});
    trial["v"].fill(1);
    for (int64_t row = 0; row < 300; ++row) {
      for (int64_t column = 0; column < 64; ++column) {
        store(trial["q"].on_host(), {column, row % queries},
              20'000 + 130 * static_cast<double>(row));
        store(trial["k"].on_host(), {column, row}, 30'000 - 90 * static_cast<double>(row));
      }
    }
    trial.upload();
    run(trial.call());
    trial["out"].download();
    for (int64_t row = 0; row < queries; ++row) {
      EXPECT_NEAR(reference::load(trial["out"].on_host(), {0, row}), 1, 0x1p-7) << "query " << row;
    }
  }
}

// Before the division, the sums are far beyond f16's largest number.
TEST_P(AttentionConformance, LargeValuesWithEqualWeights) {
  for (const int64_t queries : {1, 70}) {
    AttentionTrial trial = make_trial({.queries = queries, .keys = 2000, .scale = 0});
    trial["v"].fill(60'000);
    trial.upload();
    expect_right(trial);
  }
}

// As many models write their masks. The first keys are hidden, so that whole tiles are.
TEST_P(AttentionOptions, MaskOfTheLowestFiniteNumber) {
  AttentionTrial trial = make_trial(
      {.queries = 70, .keys = 400, .backward = true, .mask = Mask{DType::f32, tune::rows}});
  for (int64_t key = 0; key < 400; ++key) {
    store(trial["mask"].on_host(), {key}, key < 300 ? std::numeric_limits<float>::lowest() : 0);
  }
  trial.upload();
  expect_right(trial);
}

// With q or k of zeros, all scores of a row are the mask's number for it, which then changes
// nothing.
TEST_P(AttentionConformance, GradientsOfRowsThatAHugeNumberMasksWhole) {
  constexpr int64_t queries = 150;
  const std::array numbers = {-1e9F, 0.0F, std::numeric_limits<float>::lowest(), -6e7F, 3e12F};
  for (const char* zeros : {"q", "k"}) {
    const auto run_with = [&](bool is_masked) {
      AttentionTrial trial = make_trial({.heads = 2,
                                         .key_heads = 1,
                                         .queries = queries,
                                         .keys = 300,
                                         .backward = true,
                                         .causal = true,
                                         .mask = Mask{DType::f32, tune::columns}});
      trial[zeros].fill(0);
      trial["mask"].fill(0);
      for (int64_t row = 0; is_masked && row < 100; ++row) {
        store(trial["mask"].on_host(), {0, row}, numbers[row % numbers.size()]);
      }
      trial.upload();
      expect_right(trial);
      return trial;
    };
    AttentionTrial plain = run_with(false);
    AttentionTrial masked = run_with(true);
    for (const char* name : {"d_q", "d_k", "d_v"}) {
      double errors = 0;
      double squares = 0;
      for (int64_t row = 0; row < queries; ++row) {
        const double expected = reference::load(plain[name].on_host(), {3, row});
        errors += std::pow(reference::load(masked[name].on_host(), {3, row}) - expected, 2);
        squares += expected * expected;
      }
      EXPECT_LE(std::sqrt(errors), 0x1p-7 * std::sqrt(squares)) << name << ", zero " << zeros;
    }
  }
}

// If the keys are split, the last part has fewer of them.
TEST_P(AttentionConformance, ManyKeysThatAHugeNumberMasksAllWeighTheSame) {
  for (const int64_t queries : {1, 40}) {
    const auto run_with = [&](float number) {
      AttentionTrial trial = make_trial(
          {.heads = 1, .key_heads = 1, .queries = queries, .keys = 2049, .mask = Mask{DType::f32}});
      trial["q"].fill(0);
      trial["mask"].fill(number);
      trial.upload();
      expect_right(trial);
      return trial;
    };
    AttentionTrial plain = run_with(0);
    AttentionTrial masked = run_with(-1e9F);
    for (int64_t column = 0; column < 8; ++column) {
      const double expected = reference::load(plain["out"].on_host(), {column});
      EXPECT_NEAR(reference::load(masked["out"].on_host(), {column}), expected,
                  0x1p-7 * std::abs(expected) + 1e-6);
    }
  }
}

TEST_P(AttentionConformance, FullyMaskedRowsGiveZerosAndMinusInfinity) {
  for (const auto& [type, hidden] : {std::pair{DType::boolean, 0.0F}, {dtype(), -INFINITY}}) {
    AttentionTrial trial = make_trial(
        {.queries = 70, .keys = 200, .backward = true, .d_lse = true, .mask = Mask{type}});
    trial["mask"].fill(hidden);
    trial.upload();
    expect_right(trial);
    EXPECT_EQ(reference::load(trial["out"].on_host(), {}), 0);
    EXPECT_EQ(reference::load(trial["lse"].on_host(), {}), -INFINITY);
  }
}

TEST_P(AttentionConformance, ANanInAQuerySpoilsItsRowAlone) {
  for (const int64_t queries : {3, 70}) {
    AttentionTrial trial = make_trial({.heads = 2, .queries = queries, .keys = 1100});
    store(trial["q"].on_host(), {5, queries - 1, 1}, NAN);
    trial.upload();
    expect_right(trial);
  }
}

}  // namespace
}  // namespace tw::test
