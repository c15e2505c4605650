// The device that a command runs on.
#pragma once

#include "core/device.h"
#include "tune/resources.h"

namespace tw::tune {

// The one of this name. With no name, the first GPU, or else the CPU.
inline tw_device chosen_device(std::string_view name) {
  if (!name.empty()) {
    return parse_device(name);
  }
  const std::vector<tw_device> devices = available_devices();
  return devices.size() > 1 ? devices[1] : cpu_device;
}

}  // namespace tw::tune
