// What workers conclude from a turn's records, in the orders that real faults seldom produce.
#include "dist/diloco/turn.h"

#include <gtest/gtest.h>

#include "dist/diloco/board.h"

namespace tw::dist {
namespace {

using Ids = std::vector<uint64_t>;

Turn closed(Standing standing, const std::vector<Arrival>& arrivals) {
  Turn turn(standing);
  for (const Arrival& arrival : arrivals) {
    turn.read(arrival.record());
  }
  turn.read("close 1");
  return turn;
}

Ids seated(const Turn& turn) {
  Ids ids;
  for (const Arrival& seat : turn.plan().seats) {
    ids.push_back(seat.id);
  }
  return ids;
}

TEST(DilocoTurn, LateAndRepeatedRecordsChangeNothing) {
  Turn turn = closed({}, {{.id = 2, .rank = -1}, {.id = 3, .rank = 0}, {.id = 2, .rank = -1}});
  for (const std::string& record :
       Records{Arrival{.id = 4}.record(), "close 4", "done 4", "done 2", "done 2", ""}) {
    turn.read(record);
  }
  EXPECT_EQ(seated(turn), (Ids{3, 2}));
  EXPECT_FALSE(turn.is_all_done());
  turn.read("done 3");
  EXPECT_TRUE(turn.is_all_done());
}

TEST(DilocoTurn, TheFurthestStateWinsAndThenAMembers) {
  const Arrival member = {.id = 2, .is_member = true, .rounds = 5, .digest = 7};
  EXPECT_EQ(closed({}, {{.id = 1, .rounds = 6}, member}).plan().source.id, 1U);
  const Turn tie = closed({}, {{.id = 1, .rounds = 5, .digest = 8, .has_change = true}, member});
  EXPECT_EQ(tie.plan().source.id, 2U);
  EXPECT_FALSE(tie.plan().contributes(0));
}

TEST(DilocoTurn, FailuresDropJoinersAndThenTheMostBlamed) {
  const std::vector<Arrival> all = {{.id = 1, .is_member = true, .blames = 2},
                                    {.id = 2, .is_member = true, .blames = 1},
                                    {.id = 3, .is_member = true, .blames = 1},
                                    {.id = 4}};
  EXPECT_EQ(seated(closed({.members = 3, .failures = 0}, all)), (Ids{1, 2, 3, 4}));
  EXPECT_EQ(seated(closed({.members = 3, .failures = 1}, all)), (Ids{1, 2, 3}));
  EXPECT_EQ(seated(closed({.members = 3, .failures = 2}, all)), (Ids{2, 3}));
  // A member that is missing explains the failures.
  EXPECT_EQ(seated(closed({.members = 4, .failures = 2}, all)), (Ids{1, 2, 3}));
}

TEST(DilocoTurn, TheFirstVerdictCountsForAll) {
  MemoryStore store;
  std::vector<bool> heard;
  const auto listen = [&](const Turn& /*turn*/, bool commits) { heard.push_back(commits); };
  Board hasty(store, listen);
  Board slow(store, listen);
  hasty.give_verdict(false);
  slow.give_verdict(true);
  slow.refresh();
  hasty.refresh();
  EXPECT_EQ(heard, (std::vector{false, false}));
  EXPECT_EQ(slow.number(), 1);

  store.erase("diloco1.ledger");
  EXPECT_THROW(slow.refresh(), StoreError);
}

}  // namespace
}  // namespace tw::dist
