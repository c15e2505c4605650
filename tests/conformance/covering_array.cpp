#include "conformance/covering_array.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <set>

#include "tune/random.h"

namespace tw::test {
namespace {

// A factor and its level, and a later factor and its level.
using Pair = std::array<int, 4>;

std::vector<Pair> pairs_of(const Levels& row) {
  std::vector<Pair> pairs;
  for (int second = 0; second < std::ssize(row); ++second) {
    for (int first = 0; first < second; ++first) {
      pairs.push_back({first, row[first], second, row[second]});
    }
  }
  return pairs;
}

std::set<Pair> all_pairs(const Levels& counts) {
  std::set<Pair> pairs;
  for (const auto [first, first_count, second, second_count] : pairs_of(counts)) {
    for (int both = 0; both < first_count * second_count; ++both) {
      pairs.insert({first, both % first_count, second, both / first_count});
    }
  }
  return pairs;
}

}  // namespace

// Greedy: each row is the best of some random ones that have the first pair still to be met.
std::vector<Levels> covering_array(const Levels& counts,
                                   const std::function<bool(const Levels&)>& is_valid) {
  constexpr int candidates = 40;
  tune::Random random(1);
  std::set<Pair> unmet = all_pairs(counts);
  std::vector<Levels> rows;
  while (!unmet.empty()) {
    const Pair wanted = unmet.extract(unmet.begin()).value();
    Levels best;
    ptrdiff_t best_gain = -1;
    for (int candidate = 0; candidate < candidates; ++candidate) {
      Levels row = counts;
      for (int& level : row) {
        level = static_cast<int>(random.between(0, level - 1));
      }
      row[wanted[0]] = wanted[1];
      row[wanted[2]] = wanted[3];
      const auto gain = std::ranges::count_if(
          pairs_of(row), [&](const Pair& pair) { return unmet.contains(pair); });
      if (gain > best_gain && is_valid(row)) {
        best = row;
        best_gain = gain;
      }
    }
    for (const Pair& pair : pairs_of(best)) {
      unmet.erase(pair);
    }
    if (!best.empty()) {
      rows.push_back(best);
    }
  }
  return rows;
}

TEST(CoveringArray, MeetsEveryValidPairInFewRows) {
  const Levels counts = {4, 2, 5, 3, 3, 2};
  const auto rows =
      covering_array(counts, [](const Levels& row) { return row[0] != 1 || row[2] != 4; });
  std::set<Pair> unmet = all_pairs(counts);
  for (const Levels& row : rows) {
    for (const Pair& pair : pairs_of(row)) {
      unmet.erase(pair);
    }
  }
  EXPECT_EQ(unmet, std::set<Pair>({{0, 1, 2, 4}}));
  EXPECT_LT(rows.size(), 30);
}

}  // namespace tw::test
