// When a main loop waits for the kernels before it.
//
// The passes over the keys need nothing from the pass before them, but for CoarseRows' factors. So
// they run beside it, on the processors that it leaves idle, and wait only as they end: whatever
// waits for the last pass has then waited for all.
#pragma once

#include "common/attention_config.h"

namespace tw {

TW_INLINE constexpr bool overlaps_earlier_pass(const AttentionConfig& config) {
  return config.rows_are_keys() && !config.adds_mask();
}

// Before a thread first touches global memory.
template <AttentionConfig config>
TW_INLINE void begin_pass() {
  if constexpr (overlaps_earlier_pass(config)) {
    join_earlier_kernel();
  } else {
    wait_for_earlier_kernels();
  }
  if constexpr (!config.is_forward()) {
    allow_next_kernel();
  }
}

// One block's wait keeps the whole kernel from ending.
template <AttentionConfig config>
TW_INLINE void end_pass() {
  if (overlaps_earlier_pass(config) && block_index() == 0) {
    wait_for_earlier_kernels();
  }
}

}  // namespace tw
