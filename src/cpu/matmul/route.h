// Picks the loop for a matmul, and which of its operands is to play which part in it.
#pragma once

#include <optional>

#include "core/matmul.h"
#include "cpu/kernels.h"

namespace tw::cpu {

enum class Loop {
  tiled,   // blocks of B stay in the L2 cache while many rows of A pass
  stream,  // the same loop cut for few rows, where B passes once and at the speed of memory
  dot      // very few rows against columns that are contiguous along K
};

inline constexpr std::array<std::string_view, 3> loop_names = {"tiled", "stream", "dot"};

inline constexpr int64_t max_stream_rows = 96;

struct Route {
  Loop loop = Loop::tiled;
  bool is_transposed = false;  // whether to work out out' = b' * a'
};

// Fails if the loop that is asked for cannot serve the problem.
Route choose_route(const Kernels& kernels, const Matmul& problem, std::optional<Loop> wanted);

}  // namespace tw::cpu
