// How a kernel reports a bad value that only the device can read.
#pragma once

#include "common/formats.h"

namespace tw {

enum class Fault : int32_t {
  none,
  query_starts,
  key_starts,
  key_lengths,
  page_table,
  positions,
  group_sizes,
  ids,
  logits,
  table_positions,
  targets
};

// Host memory that kernels write a Fault to, with its sequence or row in the upper half.
struct FaultFlag {
  uint64_t* word;

  TW_INLINE void raise(Fault fault, int index) const {
    *word = static_cast<uint64_t>(fault) | static_cast<uint64_t>(index) << 32;
  }
};

}  // namespace tw
