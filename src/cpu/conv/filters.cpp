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

// Filters of up to this many taps fit the buffer, two channels at a time.
constexpr int64_t most_joined_taps = side;

// Where each filter's channels and taps are one run, as in the usual layout, it is transposed in
// registers. `to` has a row for each word of the channels, and `tap_rows` for each tap.
void pack_runs(const Kernels& kernels, const Lines& runs, int64_t taps, Words to, int64_t tap_rows,
               std::byte* buffer) {
  const int64_t size = info(kernels.dtype).size;
  if (kernels.group == 1) {
    for (int64_t channel = 0; channel * taps < runs.depth; ++channel) {
      kernels.pack_panel({runs.data + channel * taps * size, runs.line_stride, 1, runs.count, taps},
                         {to.from(channel, 0).data, to.stride * tap_rows});
    }
    return;
  }
  // A word holds two channels, so the filters first become the contiguous axis.
  const int64_t step = 2 * (most_joined_taps / taps) * taps;
  for (int64_t first = 0; first < runs.depth; first += step) {
    const int64_t length = smaller(step, runs.depth - first);
    kernels.pack_rows({runs.data + first * size, 1, runs.line_stride, length, runs.count},
                      {buffer, side * size});
    for (int64_t tap = 0; tap < taps; ++tap) {
      kernels.pack_panel({buffer + tap * side * size, 1, taps * side, runs.count, length / taps},
                         to.from(tap * tap_rows + first / taps / 2, 0));
    }
  }
}

}  // namespace

void pack_filters(const Kernels& kernels, const Conv& problem, int64_t group, Range filters,
                  Range channels, int64_t pitch, Words panel) {
  const ConvTensor& weight = problem.weight;
  const int64_t taps = product(problem.taps);
  const Words to = panel.from(channels.first / kernels.group, 0);
  alignas(cache_line) std::array<std::byte, side * side * word_bytes> buffer;
  if (taps > 4 && taps <= most_joined_taps && weight.joined_stride(problem.taps) == 1 &&
      weight.channel_stride == taps) {
    const Lines runs = {weight.at(group, channels.first, {filters.first}), weight.strides[0], 1,
                        filters.count, channels.count * taps};
    return pack_runs(kernels, runs, taps, to, pitch, buffer.data());
  }
  for (int64_t tap = 0; tap < taps; ++tap) {
    ConvSizes place = unravel(tap, problem.taps);
    place[0] = filters.first;
    Lines lines = {weight.at(group, channels.first, place), weight.strides[0],
                   weight.channel_stride, filters.count, channels.count};
    // With the taps last, a gather for each vector would stall.
    if (lines.line_stride != 1 && lines.depth_stride != 1) {
      lines = info(weight.dtype).size == 2 ? gathered<uint16_t>(lines, buffer.data())
                                           : gathered<uint32_t>(lines, buffer.data());
    }
    kernels.pack_panel(lines, to.from(tap * pitch, 0));
  }
}

}  // namespace tw::cpu
