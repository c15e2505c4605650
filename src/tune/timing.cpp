#include "tune/timing.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "api/boundary.h"

namespace tw::tune {
namespace {

constexpr int replay_count = 9;
constexpr double replay_seconds = 1.5e-3;

// Caches do not evict strictly the oldest line, so a little more than their size would not do.
constexpr double cache_multiple = 3;

// Bounds a graph's size. Operands of under about 20 KB in all therefore stay partly cached.
constexpr double max_copies = 4096;

struct Recording {
  Replay replay;
  int calls = 0;
  std::array<double, replay_count> seconds = {};
};

Recording record_passes(const tw_context& context, const Call& call, int copies, int passes) {
  const int calls = copies * passes;
  Replay replay = record(context, [&call, calls, copies] {
    for (int index = 0; index < calls; ++index) {
      call(index % copies);
    }
  });
  replay();  // a graph's first launch also uploads it
  return {.replay = std::move(replay), .calls = calls};
}

// As many passes through the copies as fill one replay.
Recording record_short_replay(const tw_context& context, const Call& call, int copies) {
  call(0);  // compiles the kernel
  require_ok(tw_synchronize(&context));
  Recording one_pass = record_passes(context, call, copies, 1);
  const double pass_seconds = std::max(one_pass.replay(), 1e-7);
  const auto passes = static_cast<int>(replay_seconds / pass_seconds);
  return passes > 1 ? record_passes(context, call, copies, passes) : std::move(one_pass);
}

}  // namespace

TimedStream::TimedStream(tw_device device) : scratch_(api::backend_for(device)), stream_(device) {}

tw_context TimedStream::context(const char* kernel) const {
  tw_context context = stream_.context(kernel);
  context.allocator = scratch_.allocator();
  return context;
}

Replay record(const tw_context& context, std::function<void()> work) {
  return api::backend_for(context.device).record(context.stream, std::move(work));
}

int copies_for_cold_cache(tw_device device, double bytes) {
  const double wanted = cache_multiple * static_cast<double>(describe(device).cache_bytes);
  return static_cast<int>(std::clamp(std::ceil(wanted / std::max(bytes, 1.0)), 1.0, max_copies));
}

std::vector<double> time_calls(const tw_context& context, const std::vector<Call>& calls,
                               int copies) {
  std::vector<Recording> recordings;
  recordings.reserve(calls.size());
  for (const Call& call : calls) {
    recordings.push_back(record_short_replay(context, call, copies));
  }
  for (int round = 0; round < replay_count; ++round) {
    for (Recording& recording : recordings) {
      recording.seconds[round] = recording.replay() / recording.calls;
    }
  }
  std::vector<double> medians;
  for (Recording& recording : recordings) {
    std::ranges::sort(recording.seconds);
    medians.push_back(recording.seconds[replay_count / 2]);
  }
  return medians;
}

}  // namespace tw::tune
