// The names of the kernels that are worth trying on a problem.
#pragma once

#include "select/gpu_target.h"
#include "tune/tuner/testbed.h"

namespace tw::tune {

// Each list starts with the library's own pick.
std::vector<std::string> cpu_candidates(const std::string& untuned);

// The library's candidates and the forks, as far as the cost model gives them a chance.
std::vector<std::string> gpu_candidates(const std::string& untuned, const select::GemmShape& shape,
                                        const select::GpuTarget& target,
                                        const std::set<Fork>& forks);

// Those that differ from `kernel` in one field that the cost model knows little about.
std::vector<std::string> gpu_neighbours(const std::string& kernel, const select::GemmShape& shape,
                                        const select::GpuTarget& target);

}  // namespace tw::tune
