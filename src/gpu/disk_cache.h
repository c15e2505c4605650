// Compiled kernels on disk, under a hash of their source and the target.
//
// An entry is written under a private name and then renamed, and carries a checksum, so any number
// of processes can share a folder and be killed at any moment. A damaged entry is compiled again.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "gpu/kernel_source.h"

namespace tw::gpu {

// A hash, in 32 hexadecimal digits; and that of all the embedded headers.
std::string digest(std::string_view bytes);
const std::string& headers_digest();

// That of a kernel's text, the headers that it includes and the compilers' options. So a kernel
// keeps its entry in a version of the library that changes only others.
std::string source_digest(const KernelSource& kernel);

// A kind names a target, and whatever else decides which drivers can load its binaries.
std::error_code store_binary(const std::filesystem::path& folder, const KernelSource& kernel,
                             const std::string& kind, const std::string& binary);

// The kernel's binary of any of `kinds` from `folder`, or else from `compile`, which is then stored
// as the first. If it cannot be, the first such failure is reported on stderr and the binary is
// still returned.
std::string cached_binary(const std::filesystem::path& folder, const KernelSource& kernel,
                          const std::vector<std::string>& kinds,
                          const std::function<std::string()>& compile);

}  // namespace tw::gpu
