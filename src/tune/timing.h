// Timing ops: the median of nine short replays, which on a GPU are launches of a graph.
//
// Replays are short because a GPU lowers its clock under a sustained load, and the timing would
// then measure its cooling.
#pragma once

#include <functional>
#include <vector>

#include "core/kept_scratch.h"
#include "tune/resources.h"

namespace tw::tune {

// A stream whose ops get their scratch memory as they do under PyTorch and in a model.
class TimedStream {
 public:
  explicit TimedStream(tw_device device);

  // `kernel` is as in tw_context.
  [[nodiscard]] tw_context context(const char* kernel = nullptr) const;

 private:
  KeptScratch scratch_;
  Stream stream_;
};

// Records what `work` queues on the context's stream, which is not a GPU's default one.
Replay record(const tw_context& context, std::function<void()> work);

// How many copies of an op's operands, `bytes` in all, to go through so that each has left the
// device's cache before it is used again.
int copies_for_cold_cache(tw_device device, double bytes);

// Queues one call of an op, on the given copy of its operands.
using Call = std::function<void(int copy)>;

// The seconds that each of `calls` takes. Their replays alternate, so that a drift in the
// machine's speed meets all of them alike.
std::vector<double> time_calls(const tw_context& context, const std::vector<Call>& calls,
                               int copies);

}  // namespace tw::tune
