// Devices' names.
#pragma once

#include <string>
#include <string_view>

#include "tilewright/device.h"

constexpr bool operator==(tw_device a, tw_device b) {
  return a.kind == b.kind && a.index == b.index;
}

namespace tw {

inline constexpr tw_device cpu_device = {TW_CPU, 0};

// "cpu", "cuda:0".
std::string device_name(tw_device device);

// Reads "cpu", "cuda[:N]" or "hip[:N]", in either letter case.
tw_device parse_device(std::string_view name);

}  // namespace tw
