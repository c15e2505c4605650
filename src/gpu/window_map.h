// What TMA is told of a tensor whose windows it is to load.
#pragma once

#include <array>
#include <cstdint>

namespace tw::gpu {

// Its 16-bit elements lie along the axes: channel, width, height, depth if `rank` is 5, and image.
struct WindowedTensor {
  void* data = nullptr;
  int rank = 0;
  std::array<uint64_t, 5> sizes = {};
  std::array<uint64_t, 4> byte_strides = {};  // from the width on
  std::array<uint32_t, 5> steps = {1, 1, 1, 1, 1};
  std::array<int, 3> lower = {};  // from the width on: see WindowBounds
  std::array<int, 3> upper = {};
  int box_lines = 0;  // windows in one copy, which takes 128 bytes of each
};

}  // namespace tw::gpu
