// Attention's options, two at a time.
#include <algorithm>
#include <bit>

#include "conformance/attention_suite.h"
#include "conformance/covering_array.h"
#include "support/system.h"

namespace tw::test {
namespace {

// The factors. The last four change the scores one by one, which kernels tend to have a slower
// form for, so there is a second array without them.
struct Choices {
  int pass;
  int lengths;
  int head_sizes;
  int groups;
  int window;
  int top_left;
  int blocks;
  int packed_queries;
  int store;
  int layout;
  int mask;
  int soft_cap;
  int alibi;
  int dropout;
};
constexpr std::array level_counts = {5, 5, 5, 3, 5, 2, 4, 2, 6, 4, 4, 2, 3, 3};
constexpr int plain_factors = 10;

template <class T>
T pick(int level, std::initializer_list<T> options) {
  return std::vector(options).at(level);
}

void choose_sizes(const Choices& choices, AttentionCase& problem) {
  using Two = std::pair<int64_t, int64_t>;
  problem.batch = 3;
  std::tie(problem.queries, problem.keys) =
      pick<Two>(choices.lengths, {{1, 1100}, {7, 300}, {200, 200}, {140, 333}, {290, 150}});
  std::tie(problem.head_size, problem.value_size) =
      pick<Two>(choices.head_sizes, {{64, 64}, {128, 128}, {40, 24}, {111, 80}, {256, 256}});
  std::tie(problem.heads, problem.key_heads) = pick<Two>(choices.groups, {{2, 2}, {4, 2}, {3, 1}});
}

void choose_sequences(const Choices& choices, AttentionCase& problem) {
  using enum KeyStore;
  problem.store = pick(choices.store, {dense, packed, cached, paged, cached, paged});
  problem.append = choices.store >= 4;
  problem.page_size = problem.append ? 16 : 64;
  const int64_t fewest_keys = problem.append ? problem.queries : 0;
  problem.keys = std::max(problem.keys, fewest_keys);
  if (choices.packed_queries == 1) {
    problem.query_lengths = {problem.queries / 3, problem.queries, (problem.queries + 1) / 2};
  }
  if (problem.store != dense) {
    problem.key_lengths = {problem.keys, std::max(problem.keys * 2 / 3, fewest_keys),
                           std::max(problem.keys / 5, fewest_keys)};
  }
}

void choose_masks(const Choices& choices, AttentionCase& problem) {
  using Window = std::tuple<bool, int64_t, int64_t, int64_t>;
  std::tie(problem.causal, problem.window_left, problem.window_right, problem.sink_tokens) =
      pick<Window>(choices.window, {{false, -1, -1, 0},
                                    {true, -1, -1, 0},
                                    {true, 90, -1, 0},
                                    {false, 30, 50, 0},
                                    {true, 20, -1, 5}});
  problem.top_left = choices.top_left == 1;
  problem.block_mask =
      pick<std::optional<BlockMask>>(choices.blocks, {{},
                                                      BlockMask{128, 128, 0.7},
                                                      BlockMask{16, 32, 0.6},
                                                      BlockMask{64, 64, 0.7, tune::head_axis}});
  problem.mask =
      pick<std::optional<Mask>>(choices.mask, {{},
                                               Mask{},
                                               Mask{DType::bf16, tune::batch_axis},
                                               Mask{DType::f32, tune::head_axis | tune::rows}});
}

AttentionCase make_case(const Levels& levels) {
  std::array<int, level_counts.size()> all = {};
  std::ranges::copy(levels, all.begin());
  const auto choices = std::bit_cast<Choices>(all);
  AttentionCase problem = {.backward = choices.pass >= 3,
                           .eight_bit = choices.pass == 2,
                           .lse = choices.pass != 1,
                           .d_lse = choices.pass == 4,
                           .soft_cap = pick(choices.soft_cap, {0.0, 3.0}),
                           .dropout = pick(choices.dropout, {0.0, 0.25, 0.5}),
                           .device_seed = choices.dropout == 2};
  choose_sizes(choices, problem);
  choose_sequences(choices, problem);
  choose_masks(choices, problem);
  problem.alibi = pick<std::optional<Sizes>>(
      choices.alibi, {{}, Sizes{problem.heads}, Sizes{problem.batch, problem.heads}});
  problem.small = pick<Layout>(choices.layout, {{}, {.step = 2}, unaligned, {.reversed = 15}});
  return laid_out(
      problem,
      pick<Layout>(choices.layout,
                   {aligned, heads_inside, unaligned, {.transposed = true, .reversed = 15}}));
}

bool is_valid(const Levels& levels) {
  const AttentionCase problem = make_case(levels);
  return !problem.backward || (problem.store != KeyStore::paged && !problem.append);
}

struct Row {
  Target target;
  size_t number;
  Levels levels;
};

std::ostream& operator<<(std::ostream& stream, const Row& row) {
  return stream << row.number << '_' << row.target;
}

// All rows in bf16, and every fifth in each of the other types. The library's own pick is one of
// the families, so it is left out where they run.
std::vector<Row> all_rows() {
  std::vector<Levels> array =
      covering_array({level_counts.begin(), level_counts.begin() + plain_factors}, is_valid);
  std::ranges::copy(covering_array({level_counts.begin(), level_counts.end()}, is_valid),
                    std::back_inserter(array));
  std::vector<Row> rows;
  for (const Target& target : all_targets(attention_types)) {
    if (target.family.empty() && !is_emulated) {
      continue;
    }
    const size_t step = target.dtype == DType::bf16 ? 1 : 5;
    const size_t first = target.dtype == DType::f16 ? 2 : 0;
    for (size_t number = first; number < array.size(); number += step) {
      rows.push_back({target, number, array[number]});
    }
  }
  return rows;
}

class AttentionPairs : public testing::TestWithParam<Row> {};

INSTANTIATE_TEST_SUITE_P(, AttentionPairs, testing::ValuesIn(all_rows()),
                         testing::PrintToStringParamName());

TEST_P(AttentionPairs, Row) {
  const auto& [target, number, levels] = GetParam();
  AttentionCase problem = make_case(levels);
  problem.dtype = target.dtype;
  problem.seed = number;
  AttentionTrial trial(target.device, problem);
  expect_right_on(target, trial);
}

}  // namespace
}  // namespace tw::test
