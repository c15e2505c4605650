// The descriptor of a product with unpacked blocks: see tw_block_linear_args.
#pragma once

#include "common/matrix.h"

namespace tw {

// m, n and k are positive.
struct BlockLinear {
  static constexpr int threads = 128;

  Matrix x;
  Matrix out;
  const char* blocks = nullptr;  // row after row, aligned for their type
  int m = 0;
  int n = 0;
  int k = 0;
};

}  // namespace tw
