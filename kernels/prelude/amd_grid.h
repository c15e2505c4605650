// HIP takes under 2^32 threads along each axis of a grid, so a longer row of blocks is folded.
#pragma once

namespace tw {

constexpr unsigned amd_grid_width = 1 << 21;  // blocks

}  // namespace tw
