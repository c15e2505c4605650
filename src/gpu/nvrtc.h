// Compiles kernels for NVIDIA GPUs. It needs neither a GPU nor a driver.
#pragma once

#include <string>

#include "gpu/runtime_compiler.h"

namespace tw::gpu {

// The newest major version of CUDA that this library has been checked with.
inline constexpr int newest_cuda = 13;
inline constexpr int oldest_cuda = 12;

// That of the NVRTC which compiles for the newest driver.
std::pair<int, int> nvrtc_version();  // major and minor

// What the cache calls cubins that need a driver of this major version, or a later one.
std::string cubin_kind(const std::string& target, int cuda_version);

// Makes a cubin for `target`, such as "sm_90a", that a driver of that major version can load.
Compiled compile_with_nvrtc(const KernelSource& kernel, const std::string& target,
                            int cuda_version = newest_cuda);

}  // namespace tw::gpu
