// Depthwise convolution and its weight gradient, which have no sum over channels for a matrix
// instruction to do. Threads read x in place, and L1 serves the overlap of their windows.
//
// A thread's chunk has `width` channels. If that is more than one, the channels of x and y are
// contiguous, aligned, and a whole number of chunks.
#pragma once

#include "portable/conv/finisher.h"

namespace tw::portable {

template <class T, int width>
struct DepthwiseThread {
  using Arguments = DepthwiseArguments;
  static constexpr int threads = Arguments::threads;
  static constexpr int length = Arguments::run;
  using Chunk = Vector<T, width>;

  // Zeros unless it `exists`.
  static TW_INLINE Chunk load(const T* from, bool exists) {
    using Bits = Choose<width == 1, T, Vector<uint32_t, 4>>;
    Bits bits = {};
    if (exists) {
      bits = *reinterpret_cast<const Bits*>(from);
    }
    return bit_cast<Chunk>(bits);
  }

  // Adds `factor` times x at `length` places of a row, which are `step` apart.
  static TW_INLINE void add_run(float (&sums)[length][width], const Chunk& factor,
                                const Windows& windows, const T* channel, Place place, int step) {
    const T* from = channel + windows.x.offset(place);
    const int64_t bytes = step * windows.x.strides[3] * sizeof(T);
    Chunk terms[length];
#pragma unroll
    for (int index = 0; index < length; ++index, from = step_global(from, bytes)) {
      terms[index] = load(from, windows.contains(place));
      place.width = static_cast<int>(static_cast<uint32_t>(place.width) + step);
    }
#pragma unroll
    for (int index = 0; index < length * width; ++index) {
      sums[index / width][index % width] +=
          widen<float>(factor[index % width]) * widen<float>(terms[index / width][index % width]);
    }
  }
};

template <class T, class Out, int width>
struct Depthwise : DepthwiseThread<T, width> {
  using Thread = DepthwiseThread<T, width>;
  using Thread::length;

  static TW_INLINE void run(const DepthwiseArguments& arguments) {
    const int across = arguments.across;
    const int down = Thread::threads / across;
    const Position at = arguments.grid.corner(block_index(), down, across * width)
                            .moved(thread_index() / across, thread_index() % across * width);
    wait_for_earlier_kernels();
    allow_next_kernel();
    if (thread_index() >= down * across || at.row >= arguments.rows ||
        at.column >= arguments.channels) {
      return;
    }
    Place first = arguments.runs.locate(at.row);
    first.width *= length;
    float sums[length][width] = {};
    add_taps(sums, arguments, first, at.column);

    float bias[width] = {};
    if (arguments.bias.data != nullptr) {
      OutputRun<width, 0, 1>{at, width}.add(bias, 1.0F, arguments.bias);
    }
    const PlaceMatrix& y = arguments.y;
    Out* to = static_cast<Out*>(y.data) + y.offset(first) + at.column * y.column_stride;
#pragma unroll
    for (int index = 0; index < length; ++index, to += y.strides[3]) {
#pragma unroll
      for (int lane = 0; lane < width; ++lane) {
        sums[index][lane] += bias[lane];
      }
      if (first.width + index < static_cast<int>(y.grid.width.value)) {
        store_channels<(width > 1)>(sums[index], to, 0, 1);
      }
    }
  }

  static TW_INLINE void add_taps(float (&sums)[length][width], const DepthwiseArguments& arguments,
                                 const Place& first, int channel) {
    const Windows& windows = arguments.windows;
    const T* x = static_cast<const T*>(windows.x.data) + channel * windows.x.column_stride;
    const T* weight = static_cast<const T*>(arguments.weights) + channel;
    const Place corner = windows.corner(first);
    for (Place tap = {}; tap.depth < arguments.taps.depth; ++tap.depth) {
      for (tap.height = 0; tap.height < arguments.taps.height; ++tap.height) {
        for (tap.width = 0; tap.width < arguments.taps.width; ++tap.width) {
          Thread::add_run(sums, Thread::load(weight, true), windows, x, corner + windows.reach(tap),
                          windows.stride.width);
          weight += windows.pitch.value;
        }
      }
    }
  }
};

// A block sums one run of taps over one slice of the places. The threads with the same channels
// take those in turn, and then add up their sums in a fixed order. With no x, it sums y alone.
template <class T, int width, bool has_x>
struct DepthwiseWeights : DepthwiseThread<T, width> {
  using Thread = DepthwiseThread<T, width>;
  using Thread::threads;
  static constexpr int length = has_x ? Thread::length : 1;
  static constexpr int resident_blocks = 2;

  static TW_INLINE void run(const DepthwiseArguments& arguments) {
    const int across = arguments.across;
    const int down = threads / across;
    const Position block = arguments.grid.corner(block_index(), 1, across * width);
    Place tap = arguments.runs.locate(block.row);
    tap.width *= length;
    const int channel = block.column + thread_index() % across * width;
    const int begin = block.outer * arguments.rows;
    wait_for_earlier_kernels();
    allow_next_kernel();
    float sums[length][width] = {};
    if (thread_index() < down * across && channel < arguments.channels) {
      add_places(sums, arguments, tap, channel, begin + thread_index() / across,
                 smaller(begin + arguments.rows, arguments.places), down);
    }

    auto* all = reinterpret_cast<float*>(shared_memory());
#pragma unroll
    for (int index = 0; index < length * width; ++index) {
      all[(index / width * threads + thread_index()) * width + index % width] =
          sums[index / width][index % width];
    }
    sync_block();
    write_totals(all, arguments, block, tap);
  }

  static TW_INLINE void add_places(float (&sums)[length][width],
                                   const DepthwiseArguments& arguments, const Place& tap,
                                   int channel, int begin, int end, int step) {
    const Windows& windows = arguments.windows;
    const T* x = static_cast<const T*>(windows.x.data) + channel * windows.x.column_stride;
    const T* y = static_cast<const T*>(arguments.y.data) + channel * arguments.y.column_stride;
    const Place reach = windows.reach(tap);
    constexpr int in_flight = has_x && width > 1 ? 1 : 4;
#pragma unroll in_flight
    for (int index = begin; index < end; index += step) {
      const Place place = windows.places.locate(index);
      const auto factor = Thread::load(y + arguments.y.offset(place), true);
      if constexpr (has_x) {
        Thread::add_run(sums, factor, windows, x, windows.corner(place) + reach,
                        windows.dilation.width);
      } else {
#pragma unroll
        for (int lane = 0; lane < width; ++lane) {
          sums[0][lane] += widen<float>(factor[lane]);
        }
      }
    }
  }

  static TW_INLINE void write_totals(const float* all, const DepthwiseArguments& arguments,
                                     const Position& block, const Place& tap) {
    const Place& taps = arguments.taps;
    const int columns = arguments.across * width;
    const int64_t first_tap =
        ((int64_t{block.outer} * taps.depth + tap.depth) * taps.height + tap.height) * taps.width +
        tap.width;
    for (int index = thread_index(); index < length * columns; index += threads) {
      const int along = index / columns;
      const int channel = block.column + index % columns;
      if (tap.width + along < taps.width && channel < arguments.channels) {
        const float* terms = all + along * threads * width + index % columns;
        float total = 0;
#pragma unroll 8
        for (int row = 0; row < threads / arguments.across; ++row) {
          total += terms[row * columns];
        }
        static_cast<float*>(arguments.weights)[(first_tap + along) * arguments.channels + channel] =
            total;
      }
    }
  }
};

}  // namespace tw::portable
