// Reports a bad value that a back end met in the device's memory.
#pragma once

#include "common/fault.h"

namespace tw {

// `index` is the sequence or the row that it belongs to.
[[noreturn]] void fail_with_fault(Fault fault, int index);

}  // namespace tw
