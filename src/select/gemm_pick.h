// Chooses the config that serves a GEMM on a GPU.
#pragma once

#include <string_view>
#include <vector>

#include "select/gemm_shape.h"
#include "select/gpu_target.h"

namespace tw::select {

// The plans of one loop. Their kernels are a few tiles for each type.
std::vector<GemmPlan> gemm_candidates(const GemmShape& shape, const GpuTarget& target,
                                      MainLoop loop);

// Every plan that an untuned pick is made from. As on the CPU, a family means the best kernel up to
// that one.
std::vector<GemmPlan> family_candidates(const GemmShape& shape, const GpuTarget& target,
                                        MainLoop loop);

// `kernel` is empty, the name of a loop to pick within, or a whole config's name. The pick depends
// on nothing but these arguments.
GemmPlan pick_gemm(const GemmShape& shape, const GpuTarget& target, std::string_view kernel);

}  // namespace tw::select
