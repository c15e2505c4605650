// The members of a matmul's batch as groups of rows, whose sizes only the device can read.
#pragma once

#include "common/formats.h"

namespace tw {

struct Groups {
  struct Rows {
    int begin;
    int end;
  };

  const int32_t* sizes = nullptr;  // null if there are no groups
  int64_t stride = 0;
  bool are_ends = false;  // the groups follow each other in one matrix; else each has its own

  [[nodiscard]] TW_INLINE int end(int64_t group) const { return sizes[group * stride]; }
  [[nodiscard]] TW_INLINE Rows rows(int64_t group) const {
    return {are_ends && group > 0 ? end(group - 1) : 0, end(group)};
  }

  static TW_INLINE bool fit(const Rows& rows, int64_t m) {
    return rows.begin >= 0 && rows.begin <= rows.end && rows.end <= m;
  }
};

}  // namespace tw
