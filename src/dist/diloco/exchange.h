// The data that moves in one turn.
//
// Each contributor owns a run of blocks. It gets the others' codes for those, averages them, and
// sends the mean's code to all. So a worker sends under twice its code's size however many there
// are, and all apply the very same bytes. Those who lack the state get a slice from each who has
// it.
#pragma once

#include "dist/diloco/shared_state.h"
#include "dist/diloco/turn.h"
#include "dist/meet/mesh.h"

namespace tw::dist {

// It takes effect only if the turn is committed.
struct Outcome {
  int workers = 0;
  int contributors = 0;
  bool contributed = false;
  int64_t new_steps = 0;  // the most that went into a change
  uint64_t bytes_sent = 0;
  double seconds = 0;

  std::optional<SharedState> state;  // before the round, if this worker's was another
  Codes mean;                        // coded; empty if nobody contributed
  Floats residual;                   // what coding left out of this worker's part; or empty
};

Outcome exchange(const Plan& plan, Mesh& mesh, const Codec& codec, const SharedState& state,
                 std::span<const float> change);

}  // namespace tw::dist
