#include "cpu/conv/filters.h"

#include <cstdlib>

#include "core/dtype.h"

namespace tw::cpu {
namespace {

constexpr int64_t side = packed_filter_side;

// Copies lines so that whichever of their axes has the smaller stride becomes contiguous.
template <class T>
Lines gathered(const Lines& from, void* memory) {
  const bool is_along = std::abs(from.depth_stride) <= std::abs(from.line_stride);
  const int64_t runs = is_along ? from.count : from.depth;
  const int64_t length = is_along ? from.depth : from.count;
  const int64_t run_stride = is_along ? from.line_stride : from.depth_stride;
  const int64_t stride = is_along ? from.depth_stride : from.line_stride;
  for (int64_t run = 0; run < runs; ++run) {
    const T* source = reinterpret_cast<const T*>(from.data) + run * run_stride;
    T* to = static_cast<T*>(memory) + run * side;
#pragma GCC unroll 8
    for (int64_t index = 0; index < length; ++index) {
      to[index] = source[index * stride];
    }
  }
  return {static_cast<const std::byte*>(memory), is_along ? side : 1, is_along ? 1 : side,
          from.count, from.depth};
}

}  // namespace

void pack_filters(const Kernels& kernels, const Conv& problem, int64_t group, Range filters,
                  Range channels, int64_t pitch, Words panel) {
  const ConvTensor& weight = problem.weight;
  alignas(cache_line) std::array<std::byte, side * side * word_bytes> buffer;
  for (int64_t tap = 0; tap < product(problem.taps); ++tap) {
    ConvSizes place = unravel(tap, problem.taps);
    place[0] = filters.first;
    Lines lines = {weight.at(group, channels.first, place), weight.strides[0],
                   weight.channel_stride, filters.count, channels.count};
    // The usual layout has the taps last, where a gather for each vector would stall.
    if (lines.line_stride != 1 && lines.depth_stride != 1) {
      lines = info(weight.dtype).size == 2 ? gathered<uint16_t>(lines, buffer.data())
                                           : gathered<uint32_t>(lines, buffer.data());
    }
    kernels.pack_panel(lines, panel.from(tap * pitch + channels.first / kernels.group, 0));
  }
}

}  // namespace tw::cpu
