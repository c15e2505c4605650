// The GPU back end, as the rest of the library sees it. Drivers and compilers load on first use.
#pragma once

#include <string>

#include "core/backend.h"

namespace tw::gpu {

// Both fail, naming what is missing, if there is no such device.
int device_count(tw_device_kind kind);
Backend& backend(tw_device device);

const std::string& cache_folder();
void add_compiler_folder(const std::string& folder);

}  // namespace tw::gpu
