// The file in which a worker's state is saved. docs/diloco.md gives its format.
#pragma once

#include <string>

#include "dist/diloco/shared_state.h"

namespace tw::dist {

// What a file must have been saved for.
struct StateKind {
  int32_t outer_optimizer;
  std::string layout;  // of the parameters
  size_t weights;
  size_t shared_values;
};

struct LocalState {
  int64_t steps = 0;  // since the shared state's last round
  Floats weights;
  Floats residual;  // or empty
};

void save_state(const std::string& path, const StateKind& kind, const SharedState& shared,
                const LocalState& local);

std::pair<SharedState, LocalState> load_state(const std::string& path, const StateKind& kind);

}  // namespace tw::dist
