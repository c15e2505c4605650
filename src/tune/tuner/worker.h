// Kernels run in a child process, because one that crashes or hangs takes its GPU context with it.
// The parent then writes that into the journal and starts a new child, which resumes after it.
#pragma once

#include <functional>
#include <set>
#include <tuple>

#include "tune/tuner/journal.h"

namespace tw::tune {

class Worker {
 public:
  // Locks the folder, and calls `work` in as many children as it takes to finish. Returns what
  // that returned, or 1 if it threw. This process must not have touched a GPU.
  static int supervise(const std::filesystem::path& folder,
                       const std::function<int(Worker&)>& work);

  // The journal's attempt of this device, problem and kernel. If it has none, or only one that gets
  // a second chance, calls `run` to fill it in, which may throw, crash or go past the time limit.
  Attempt attempt(Attempt attempt, double limit_seconds, const std::function<void(Attempt&)>& run);

  // The same for a step that each child repeats, so the journal has it only if it crashed or hung.
  // Returns false if so. Other errors pass through.
  bool survives(const Attempt& step, double limit_seconds, const std::function<void()>& run);

  // What an earlier command lost may have met a busy machine or a short time limit.
  [[nodiscard]] bool has_second_chance(const Attempt& attempt) const;

  const std::filesystem::path folder;  // absolute
  Journal journal;

 private:
  struct UnderWay;
  using Name = std::tuple<std::string, std::string, std::string>;  // device, problem and kernel

  Worker(const std::filesystem::path& the_folder, UnderWay& under_way, std::set<Name> tried);

  UnderWay& under_way_;   // shared with the parent
  std::set<Name> tried_;  // in this command
};

}  // namespace tw::tune
