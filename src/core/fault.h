// Reports a bad value that a back end met in the device's memory.
#pragma once

#include "common/attention_rules.h"

namespace tw {

// `sequence` is where in the batch it was.
[[noreturn]] void fail_with_fault(Fault fault, int sequence);

}  // namespace tw
