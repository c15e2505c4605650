// The GPU back end, as the rest of the library sees it. Drivers and compilers load on first use.
#pragma once

#include <string>

#include "core/backend.h"

namespace tw::gpu {

// Both fail, naming what is missing, if there is no such device.
int device_count(tw_device_kind kind);
Backend& backend(tw_device device);

// Makes a back end that only stands in for a GPU reachable, under an index that no real one has.
tw_device add_stand_in(tw_device_kind kind, std::unique_ptr<Backend> stand_in);

const std::string& cache_folder();
void add_compiler_folder(const std::string& folder);

}  // namespace tw::gpu
