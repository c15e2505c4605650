// Sequences of different lengths: packed, cached and paged. All that belongs to none of them holds
// NaN, so every test here also shows that it reaches no output.
#include <algorithm>
#include <limits>

#include "api/refusal.h"
#include "conformance/attention_suite.h"

namespace tw::test {
namespace {

AttentionCase packed(const Sizes& query_lengths, const Sizes& key_lengths) {
  return {.batch = std::ssize(query_lengths),
          .heads = 9,
          .key_heads = 3,
          .queries = std::max<int64_t>(std::ranges::max(query_lengths), 1),
          .keys = std::max<int64_t>(std::ranges::max(key_lengths), 1),
          .backward = true,
          .query_lengths = query_lengths,
          .store = KeyStore::packed,
          .key_lengths = key_lengths};
}

TEST_P(AttentionConformance, PackedSequences) {
  for (const bool causal : {false, true}) {
    AttentionCase problem = laid_out(with_backward(ragged(KeyStore::packed)), heads_inside);
    problem.causal = causal;
    expect_right(problem);
  }
}

TEST_P(AttentionConformance, PackedSequencesOfLengthsZeroAndOne) {
  expect_right(packed({0, 1, 0, 1}, {0, 1, 0, 1}));
  expect_right(packed({0, 1, 0, 1}, {1, 0, 1, 0}));
  expect_right(packed({0, 0}, {0, 0}));
  expect_right(packed({130, 0, 1, 20}, {0, 140, 1, 3}));
}

TEST_P(AttentionOptions, PackedSequencesWithNoBoundOrALooseOne) {
  AttentionCase problem = with_backward(ragged(KeyStore::packed));
  problem.tells_longest = false;
  expect_right(problem);
  problem.tells_longest = true;
  problem.queries = 100'000;
  problem.keys = 5000;
  expect_right(problem);
}

TEST_P(AttentionOptions, ManyPackedSequences) {
  tune::Random random(1);
  Sizes lengths(150);
  for (int64_t& length : lengths) {
    length = random.between(0, random.one_in(10) ? 270 : 20);
  }
  AttentionCase problem = packed(lengths, lengths);
  problem.heads = 3;
  problem.causal = true;
  expect_right(problem);
}

// With finite queries there, a stray write is no NaN that could pass for poison.
TEST_P(AttentionOptions, RowsOfNoSequenceAreNotWritten) {
  for (const int64_t queries : {2, 75}) {
    AttentionTrial trial = make_trial(packed({queries, 1}, {90, 40}));
    trial["q"].fill(tune::Values::normal, 1);
    trial.upload();
    expect_right(trial);
  }
}

TEST_P(AttentionConformance, NansOfOneSequenceStayThere) {
  for (const int64_t queries : {2, 75}) {
    AttentionTrial trial = make_trial(packed({queries, queries, queries}, {45, 30, 50}));
    const auto spoil = [&](const char* name, int64_t first, int64_t count) {
      for (int64_t head = 0; head < trial[name].on_host().shape[1]; ++head) {
        for (int64_t element = 0; element < count * 64; ++element) {
          const int64_t row = tune::spare_rows + first + element / 64;
          reference::store(trial[name].on_host(), {element % 64, row, head}, NAN);
        }
      }
    };
    spoil("q", queries, queries);
    spoil("d_out", queries, queries);
    spoil("k", 45, 30);
    spoil("v", 45, 30);
    trial.upload();
    expect_right(trial);
  }
}

TEST_P(AttentionConformance, CacheWithLengths) {
  AttentionCase problem = with_backward(ragged(KeyStore::cached));
  problem.key_lengths = {131, 0, 200};
  expect_right(problem);
}

TEST_P(AttentionConformance, OneQueryAgainstACache) {
  for (const KeyStore store : {KeyStore::cached, KeyStore::paged}) {
    expect_right({.batch = 4,
                  .heads = 8,
                  .key_heads = 2,
                  .keys = 2048,
                  .head_size = 128,
                  .causal = true,
                  .store = store,
                  .key_lengths = {1, 2048, 0, 777}});
  }
}

// Each count of heads shares a GPU's processors out in its own way.
TEST_P(AttentionOptions, OneQueryWithGroupsOfAnySize) {
  for (const auto& [key_heads, group] :
       {std::pair{2, 7}, {3, 3}, {1, 24}, {40, 1}, {70, 2}, {140, 1}}) {
    expect_right({.heads = int64_t{key_heads} * group,
                  .key_heads = key_heads,
                  .keys = 1400,
                  .store = KeyStore::cached,
                  .key_lengths = {1333}});
  }
}

// A CPU then streams several key heads together.
TEST_P(AttentionOptions, FewQueriesAgainstHeadsThatLieSideBySide) {
  for (const KeyStore store : {KeyStore::cached, KeyStore::paged}) {
    for (const Layout& layout : {Layout{}, heads_inside}) {
      AttentionCase problem = {.batch = 3,
                               .heads = 9,
                               .key_heads = 3,
                               .queries = 2,
                               .keys = 1600,
                               .causal = true,
                               .query_lengths = {2, 0, 1},
                               .store = store,
                               .key_lengths = {1599, 40, 531}};
      expect_right(laid_out(problem, layout));
      problem.heads = 34;
      problem.key_heads = 34;
      problem.window_left = 700;
      problem.sink_tokens = 3;
      expect_right(laid_out(problem, layout));
    }
  }
}

TEST_P(AttentionOptions, PagesOfEachSize) {
  for (const int64_t page_size : {1, 16, 24, 64, 128, 256}) {
    for (const int64_t queries : {1, 140}) {
      AttentionCase problem = ragged(KeyStore::paged);
      problem.queries = queries;
      problem.keys = 600;
      problem.key_lengths = {257, 600, 128};
      problem.page_size = page_size;
      problem.causal = page_size != 16;
      expect_right(laid_out(problem, page_size == 24 ? Layout{} : heads_inside));
    }
  }
}

TEST_P(AttentionOptions, SequencesSharePages) {
  AttentionTrial trial = make_trial(ragged(KeyStore::paged));
  const tw_tensor table = trial["page_table"].on_host();
  for (int64_t page = 0; page < 4; ++page) {
    reference::store(table, {page, 2}, reference::load(table, {page, 0}));
  }
  trial.upload();
  expect_right(trial);
}

TEST_P(AttentionConformance, Append) {
  for (const KeyStore store : {KeyStore::cached, KeyStore::paged}) {
    for (const int64_t queries : {1, 77}) {
      AttentionCase problem = ragged(store);
      problem.queries = queries;
      problem.append = true;
      problem.causal = true;
      expect_right(problem);
    }
  }
}

// A server's step: one prompt, one sequence that generates, and one that waits.
TEST_P(AttentionOptions, AppendPackedQueriesToPages) {
  for (const Layout& layout : {heads_inside, unaligned}) {
    AttentionCase problem = laid_out(ragged(KeyStore::paged), layout);
    problem.queries = 131;
    problem.query_lengths = {131, 1, 0};
    problem.value_size = 40;
    problem.append = true;
    problem.causal = true;
    expect_right(problem);
  }
}

class AttentionFaults : public AttentionConformance {
 protected:
  // The CPU reports a bad value at once, and a GPU when it is next synchronised.
  static tw_status outcome(tw_status queued) {
    const tw_context on_target = context();
    return queued == TW_OK ? tw_synchronize(&on_target) : queued;
  }

  // Also checks that nothing stray is written, and that the next call is none the worse.
  static void expect_refused(const AttentionCase& problem, const char* name,
                             const reference::Index& index, const Sizes& bad_values) {
    const tw_context on_target = context();
    AttentionTrial trial = make_trial(problem);
    const AttentionCall call = trial.call();
    for (const int64_t value : bad_values) {
      SCOPED_TRACE(value);
      reference::store(trial[name].on_host(), index, static_cast<double>(value));
      trial.upload();
      EXPECT_TRUE(refused(outcome(tw_attention(&on_target, &call.args)), TW_ERROR_ARGUMENT, name));
      if (problem.backward) {
        EXPECT_TRUE(refused(outcome(tw_attention_backward(&on_target, &call.backward)),
                            TW_ERROR_ARGUMENT, name));
      }
      for (auto& [other, operand] : trial.operands) {
        operand.download();
        EXPECT_TRUE(operand.gaps_hold_poison()) << other;
      }
    }
    trial.fill();
    trial.upload();
    expect_right(trial);
  }

  static constexpr int64_t lowest = std::numeric_limits<int32_t>::min();
  static constexpr int64_t highest = std::numeric_limits<int32_t>::max();
};

INSTANTIATE_TEST_SUITE_P(, AttentionFaults, testing::ValuesIn(all_targets({DType::bf16})),
                         testing::PrintToStringParamName());

TEST_P(AttentionFaults, BadStarts) {
  const AttentionCase problem = with_backward(ragged(KeyStore::packed));
  expect_refused(problem, "query_starts", {0}, {-1, lowest, 41});
  expect_refused(problem, "query_starts", {1}, {3, highest});  // 3 makes the next one too long
  expect_refused(problem, "query_starts", {3}, {258, 0});
  expect_refused(problem, "key_starts", {0}, {-1, lowest});
  expect_refused(problem, "key_starts", {1}, {3, highest});
  expect_refused(problem, "key_starts", {3}, {415});
}

TEST_P(AttentionFaults, BadLengths) {
  expect_refused(with_backward(ragged(KeyStore::cached)), "key_lengths", {1}, {-1, 201, highest});
  for (const int64_t queries : {1, 70}) {
    for (const KeyStore store : {KeyStore::paged, KeyStore::cached}) {
      AttentionCase problem = ragged(store);
      problem.queries = queries;
      problem.append = true;
      expect_refused(problem, "key_lengths", {2}, {queries - 1, 209, lowest});
    }
  }
}

// No length is valid then. A memory checker sees any access past the cache.
TEST_P(AttentionFaults, MoreNewKeysThanTheCacheHolds) {
  AttentionCase problem = laid_out(ragged(KeyStore::cached), {.guarded = false});
  problem.queries = problem.keys = 8;
  problem.key_lengths = {8, 8, 8};
  problem.append = true;
  AttentionTrial trial = make_trial(problem);
  Sizes shape = problem.k_shape();
  shape[2] = 4;
  const tune::Operand k(device(), dtype(), shape, {.guarded = false});
  const tune::Operand v(device(), dtype(), shape, {.guarded = false});
  k.upload();
  v.upload();
  AttentionCall call = trial.call();
  call["k"] = k.on_device();
  call["v"] = v.on_device();
  const tw_context on_target = context();
  EXPECT_TRUE(
      refused(outcome(tw_attention(&on_target, &call.args)), TW_ERROR_ARGUMENT, "key_lengths"));
  EXPECT_TRUE(k.matches_device() && v.matches_device());
}

TEST_P(AttentionFaults, BadPages) {
  for (const int64_t page_size : {16, 128}) {
    for (const int64_t queries : {1, 70}) {
      AttentionCase problem = ragged(KeyStore::paged);
      problem.queries = queries;
      problem.page_size = page_size;
      const Sizes bad = {-1, problem.k_shape()[0], highest};
      expect_refused(problem, "page_table", {0, 1}, bad);
      problem.append = true;
      expect_refused(problem, "page_table", {199 / page_size, 1}, bad);
    }
  }
}

TEST_P(AttentionFaults, BadStartsIn8Bits) {
  AttentionCase problem = ragged(KeyStore::packed);
  problem.head_size = 128;
  problem.eight_bit = true;
  expect_refused(problem, "query_starts", {1}, {-1, highest});
  expect_refused(problem, "key_starts", {1}, {-1, highest});
}

}  // namespace
}  // namespace tw::test
