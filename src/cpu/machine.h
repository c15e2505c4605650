// What the system says about this machine.
#pragma once

#include "core/backend.h"

namespace tw::cpu {

DeviceInfo describe_machine();

}  // namespace tw::cpu
