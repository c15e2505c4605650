// Finds the fastest right kernel for one problem.
#pragma once

#include "tune/tuner/job.h"
#include "tune/tuner/worker.h"

namespace tw::tune {

// Returns the journal's winner if it has one for these forks. There is none if the problem is
// empty, or if the journal has failed attempts to show why.
std::optional<Winner> search(Worker& worker, tw_device device, const Problem& problem,
                             double timeout);

}  // namespace tw::tune
