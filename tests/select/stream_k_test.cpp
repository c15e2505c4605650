#include "common/stream_k.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace tw::test {
namespace {

// The workers come in the order of K, so each piece must begin where its tile's last one ended.
void expect_every_step_once(int tiles, int steps, int unit, const StreamK& stream) {
  std::vector<int> done(tiles);
  for (uint32_t worker = 0; worker < stream.workers; ++worker) {
    ASSERT_NE(stream.first(worker).tile, StreamK::no_tile);
    std::set<bool> slots;
    for (Piece piece = stream.first(worker); piece.tile != StreamK::no_tile;
         piece = stream.after(piece, worker)) {
      ASSERT_EQ(piece.first_step, done.at(piece.tile));
      ASSERT_TRUE(piece.steps > 0 && piece.steps % unit == 0);
      done[piece.tile] += piece.steps;
      if (piece.steps < steps) {
        ASSERT_TRUE(slots.insert(piece.first_step == 0).second);
        ASSERT_EQ(worker == stream.first_worker(piece.tile), piece.first_step == 0);
        ASSERT_EQ(worker == stream.last_worker(piece.tile), done[piece.tile] == steps);
      }
    }
  }
  EXPECT_EQ(done, std::vector(tiles, steps));
}

TEST(StreamK, WorkersTakeEveryStepOnce) {
  std::mt19937 random(1);
  const auto up_to = [&](int most) { return std::uniform_int_distribution(1, most)(random); };
  for (int round = 0; round < 2000; ++round) {
    const int tiles = up_to(up_to(500));
    const int unit = round % 2 == 0 ? 1 : 3;
    const int steps = unit * up_to(up_to(100));
    const int workers = up_to(140);
    const StreamK stream = StreamK::of(tiles, steps, unit, workers, up_to(4));
    SCOPED_TRACE(round);
    ASSERT_LE(stream.workers, workers);
    ASSERT_NO_FATAL_FAILURE(expect_every_step_once(tiles, steps, unit, stream));
  }
}

}  // namespace
}  // namespace tw::test
