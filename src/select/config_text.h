// A GemmConfig as text: the name of a kernel, and the initializer in its source.
#pragma once

#include <string>
#include <string_view>

#include "common/gemm_config.h"
#include "select/gpu_target.h"

namespace tw::select {

const char* loop_name(MainLoop loop);

// The loop that a kernel's name begins with, or the GPU's best if the name is empty.
MainLoop parse_loop(std::string_view kernel, const GpuTarget& target);

// "hopper tile_m=128 tile_n=256 warps_m=8": the tile, and whatever differs from GemmConfig{}.
std::string config_name(const GemmConfig& config);

// The reverse. Fails on an unknown word, or a value that no kernel could have.
GemmConfig parse_config(std::string_view name, const GpuTarget& target);

// "GemmConfig{.tile_m = 128, ...}", with only the fields that are compiled in.
std::string config_source(const GemmConfig& config);

}  // namespace tw::select
