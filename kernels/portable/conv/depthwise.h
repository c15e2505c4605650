// Depthwise convolution and its weight gradient, which have no sum over channels for a matrix
// instruction to do. Threads read x in place. The windows of a thread's run overlap in its
// registers, and L1 serves their overlap with its neighbours'.
//
// If a chunk has more than one channel, the channels of x and y are contiguous, aligned, and a
// whole number of chunks.
#pragma once

#include "portable/conv/finisher.h"
#include "portable/static_for.h"

namespace tw::portable {

// One chunk of channels at `count` places down the height.
template <class T, int width, int count>
class ChunkColumn {
 public:
  // Those for which exists(index) is false are zeros.
  template <class Exists>
  TW_INLINE ChunkColumn(const T* from, int64_t stride, Exists exists) {
    using Bits = Choose<width == 1, T, Vector<uint32_t, divide_up<int>(width * sizeof(T), 4)>>;
#pragma unroll
    for (int index = 0; index < count; ++index, from = step_global(from, stride * sizeof(T))) {
      Bits bits = {};
      if (exists(index)) {
        bits = *reinterpret_cast<const Bits*>(from);
      }
      chunks_[index] = bit_cast<Vector<T, width>>(bits);
    }
  }

  TW_INLINE float operator()(int index, int channel) const {
    return widen<float>(chunks_[index][channel]);
  }

 private:
  Vector<T, width> chunks_[count];
};

// All of x that a run of places meets at `config.taps` taps, from `corner` down. Place i meets
// element `i * config.stride + tap`.
template <DepthwiseConfig config, class T>
TW_INLINE auto load_windows(const Windows& windows, const T* channel, const Place& corner) {
  constexpr int span = (config.length - 1) * config.stride + config.taps;
  const uint32_t step = config.taps > 1 ? 1 : windows.stride.height;
  const bool is_inside = windows.contains({0, corner.depth, 0, corner.width});
  const uint32_t height = is_inside ? windows.size.height : 0;
  return ChunkColumn<T, config.width, span>(
      channel + windows.x.offset(corner), step * windows.x.strides[2],
      [&](int index) { return corner.height + index * step < height; });
}

template <class T, class Out, DepthwiseConfig config>
struct Depthwise {
  using Arguments = DepthwiseArguments;
  static constexpr int threads = DepthwiseConfig::threads;
  static constexpr int width = config.width;
  static constexpr int length = config.length;

  static TW_INLINE void run(const Arguments& arguments) {
    const int across = arguments.across;
    const int down = threads / across;
    const Position at = arguments.grid.corner(block_index(), down, across * width)
                            .moved(thread_index() / across, thread_index() % across * width);
    wait_for_earlier_kernels();
    allow_next_kernel();
    if (thread_index() >= down * across || at.row >= arguments.run_count ||
        at.column >= arguments.channels) {
      return;
    }
    Place first = arguments.runs.locate(at.row);
    first.height *= length;
    float sums[length][width] = {};
    const Place& taps = arguments.taps;
    for (Place tap = {}; tap.depth < taps.depth; ++tap.depth) {
      for (tap.height = 0; tap.height < taps.height; tap.height += config.taps) {
#pragma unroll 1
        for (tap.width = 0; tap.width < taps.width; ++tap.width) {
          add_taps(sums, arguments, first, tap, at.column);
        }
      }
    }

    float bias[width] = {};
    if (arguments.bias.data != nullptr) {
      OutputRun<width, 0, 1>{at, width}.add(bias, 1.0F, arguments.bias);
    }
    const PlaceMatrix& y = arguments.y;
    Out* to = static_cast<Out*>(y.data) + y.offset(first) + at.column * y.column_stride;
#pragma unroll
    for (int index = 0; index < length; ++index, to = step_global(to, y.strides[2] * sizeof(Out))) {
      static_for<width>([&](int channel) { sums[index][channel] += bias[channel]; });
      if (first.height + index < static_cast<int>(y.grid.height.value)) {
        store_channels<(width > 1)>(sums[index], to, 0, 1);
      }
    }
  }

  static TW_INLINE void add_taps(float (&sums)[length][width], const Arguments& arguments,
                                 const Place& first, const Place& tap, int first_channel) {
    const Windows& windows = arguments.windows;
    const int64_t pitch = windows.pitch.value;
    const ChunkColumn<T, width, config.taps> weights(
        static_cast<const T*>(arguments.weights) + arguments.tap_index(tap) * pitch + first_channel,
        arguments.taps.width * pitch, [](int /*index*/) { return true; });
    const auto x = load_windows<config>(
        windows, static_cast<const T*>(windows.x.data) + first_channel * windows.x.column_stride,
        windows.corner(first) + windows.reach(tap));
    static_for<width>([&](int channel) {
      static_for<config.taps>([&](int down) {
        static_for<length>([&](int index) {
          sums[index][channel] += weights(down, channel) * x(index * config.stride + down, channel);
        });
      });
    });
  }
};

// A block sums `config.taps` taps over one slice of the runs. The threads with the same channels
// take those in turn, and then add up their sums in a fixed order. With no x, it sums y alone.
template <class T, DepthwiseConfig config, bool has_x>
struct DepthwiseWeights {
  using Arguments = DepthwiseArguments;
  static constexpr int threads = DepthwiseConfig::threads;
  static constexpr int width = config.width;

  static TW_INLINE void run(const Arguments& arguments) {
    const int across = arguments.across;
    const int down = threads / across;
    const Position block = arguments.grid.corner(block_index(), 1, across * width);
    Place tap = arguments.tap_runs.locate(block.row);
    tap.height *= config.taps;
    const int channel = block.column + thread_index() % across * width;
    const int begin = block.outer * arguments.slice_runs;
    const int end = smaller(begin + arguments.slice_runs, arguments.run_count);
    wait_for_earlier_kernels();
    allow_next_kernel();
    float sums[config.taps][width] = {};
    if (thread_index() < down * across && channel < arguments.channels) {
#pragma unroll 1
      for (int index = begin + thread_index() / across; index < end; index += down) {
        add_run(sums, arguments, arguments.runs.locate(index), tap, channel);
      }
    }

    auto* all = reinterpret_cast<float*>(shared_memory());
#pragma unroll
    for (int index = 0; index < config.taps * width; ++index) {
      all[(index / width * threads + thread_index()) * width + index % width] =
          sums[index / width][index % width];
    }
    sync_block();
    write_totals(all, arguments, block, tap);
  }

  static TW_INLINE void add_run(float (&sums)[config.taps][width], const Arguments& arguments,
                                Place first, const Place& tap, int first_channel) {
    first.height *= config.length;
    const PlaceMatrix& outputs = arguments.y;
    const int count = static_cast<int>(outputs.grid.height.value) - first.height;
    const ChunkColumn<T, width, config.length> y(
        static_cast<const T*>(outputs.data) + first_channel * outputs.column_stride +
            outputs.offset(first),
        outputs.strides[2], [&](int index) { return index < count; });
    const auto add_products = [&](const auto& x) {
      float products[config.taps * width] = {};
      static_for<config.length>([&](int index) {
        // A place past the end must not turn an infinite x into NaN.
        if (index < count) {
          static_for<config.taps * width>([&](int sum) {
            products[sum] +=
                y(index, sum % width) * x(index * config.stride + sum / width, sum % width);
          });
        }
      });
      static_for<config.taps * width>(
          [&](int sum) { sums[sum / width][sum % width] += products[sum]; });
    };
    if constexpr (has_x) {
      const Windows& windows = arguments.windows;
      add_products(load_windows<config>(
          windows, static_cast<const T*>(windows.x.data) + first_channel * windows.x.column_stride,
          windows.corner(first) + windows.reach(tap)));
    } else {
      add_products([](int /*index*/, int /*channel*/) { return 1.0F; });
    }
  }

  // In two levels, since rounding errors grow with the terms that are added in a row.
  static TW_INLINE float add_up(const float* terms, int stride, int count) {
    constexpr int length = 16;
    float total = 0;
    for (int first = 0; first < count; first += length) {
      float sum = 0;
      static_for<length>(
          [&](int index) { sum += first + index < count ? terms[(first + index) * stride] : 0; });
      total += sum;
    }
    return total;
  }

  static TW_INLINE void write_totals(const float* all, const Arguments& arguments,
                                     const Position& block, const Place& tap) {
    const int columns = arguments.across * width;
    for (int index = thread_index(); index < config.taps * columns; index += threads) {
      const int down = index / columns;
      const int channel = block.column + index % columns;
      if (channel < arguments.channels) {
        const float total = add_up(all + down * threads * width + index % columns, columns,
                                   threads / arguments.across);
        const int64_t row =
            arguments.tap_index({block.outer, tap.depth, tap.height + down, tap.width});
        static_cast<float*>(arguments.weights)[row * arguments.channels + channel] = total;
      }
    }
  }
};

}  // namespace tw::portable
