// What the system says about this machine.
#pragma once

#include "core/backend.h"

namespace tw::cpu {

DeviceInfo describe_machine();

// What the system could still give this process without swapping, within its container's limit.
uint64_t available_memory();

}  // namespace tw::cpu
