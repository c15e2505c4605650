// Compiled kernels on disk, under a hash of all the source, the instance and the target.
//
// An entry is written under a private name and then renamed, and carries a checksum, so any number
// of processes can share a folder and be killed at any moment. A damaged entry is compiled again.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "gpu/kernel_source.h"

namespace tw::gpu {

// A hash, in 32 hexadecimal digits; and that of all the embedded headers.
std::string digest(std::string_view bytes);
const std::string& headers_digest();

// The kernel's binary from `folder`, or else from `compile`, which then goes into the folder. If it
// cannot, the first such failure is reported on stderr and the binary is still returned.
std::string cached_binary(const std::filesystem::path& folder, const KernelSource& kernel,
                          const std::string& target, const std::function<std::string()>& compile);

}  // namespace tw::gpu
