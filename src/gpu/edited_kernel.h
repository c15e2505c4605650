// Binaries that a user has made from a kernel's source or assembly.
#pragma once

#include <filesystem>
#include <string_view>

#include "gpu/kernel_source.h"

namespace tw::gpu {

// The name of the file for such a binary. It is a hash of the binary, the instance and all the
// library's device source, whose arguments the binary expects.
std::string edit_file_name(const KernelSource& kernel, std::string_view binary);

// Puts the file's binary into `kernel`, unless it is missing, damaged or made for another kernel.
// That is reported on stderr, once.
void apply_edit(KernelSource& kernel, const std::filesystem::path& file);

}  // namespace tw::gpu
