// Comparing an op's output with its reference.
#pragma once

#include <functional>
#include <string>

#include "reference/elements.h"
#include "tune/operand.h"
#include "tune/random.h"

namespace tw::tune {

inline constexpr double f32_rounding = 0x1p-24;

// An output element is right if it is the rounding of some number within `tolerance` of `value`.
// The tolerance so covers only the arithmetic before that one rounding, and a second one shows.
struct Expected {
  double value = 0;
  double tolerance = 0;
};

using Oracle = std::function<Expected(const reference::Index&)>;

struct Verdict {
  std::string failure;        // the first fault found; empty if there is none
  int64_t checked = 0;        // elements compared with the reference
  double relative_error = 0;  // over those, in the Euclidean norm

  [[nodiscard]] bool passed() const { return failure.empty(); }
};

// Checks the host's twin of `out`: its gaps, and all its elements if there are at most `samples`.
// Of more, it takes about that many, favouring the edges, and any that is poison or not finite.
Verdict check_output(const Operand& out, const Oracle& oracle, int64_t samples);

// The same for an output called `name`, with a sample that the caller chose.
Verdict check_output(const Operand& out, std::string_view name, const Oracle& oracle,
                     const std::vector<reference::Index>& sample);

// A position on an axis. Partial tiles lie at its far end, so a quarter of the draws go there.
int64_t draw_position(int64_t size, Random& random);

}  // namespace tw::tune
