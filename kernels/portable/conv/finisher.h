// A warp's way from sums to an output whose rows are places: see Finisher.
//
// Each lane keeps to one row of a patch, so it finds that row's place once, and takes eight columns
// at a time. With GemmStore::rows those are contiguous and aligned, and leave as whole chunks.
// Otherwise they leave one by one, which suits an output whose places are contiguous. Rows that are
// contiguous but not aligned take a way of their own.
#pragma once

#include "common/conv_arguments.h"
#include "portable/epilogue.h"
#include "portable/lanes.h"

namespace tw {

// Converts a run of values, and stores the first `count` of them. If `is_whole`, all of them exist,
// and are contiguous and aligned.
template <bool is_whole, class Out, int length>
TW_INLINE void store_channels(const float (&values)[length], Out* to, int64_t stride, int count) {
  if constexpr (is_whole) {
    constexpr int words = length * sizeof(Out) / 4;
    Vector<uint32_t, words> bits;
#pragma unroll
    for (int index = 0; index < words; ++index) {
      if constexpr (sizeof(Out) == 2) {
        bits[index] = narrow_pair<Out>(values[2 * index], values[2 * index + 1]);
      } else {
        bits[index] = bit_cast<uint32_t>(values[index]);
      }
    }
    *reinterpret_cast<Vector<uint32_t, words>*>(to) = bits;
  } else {
#pragma unroll
    for (int index = 0; index < length; ++index, to = step_global(to, stride * sizeof(Out))) {
      if (index < count) {
        *to = narrow<Out>(values[index]);
      }
    }
  }
}

template <class Out, GemmStore store>
class PlaceFinisher {
 public:
  TW_INLINE PlaceFinisher(const Output& output, const PlaceMatrix& out)
      : output_(output), out_(out) {}

  TW_INLINE void prepare() const {
    warm(output_);
    warm(out_);
  }

  template <int rows, int columns>
  TW_INLINE void finish(const Patch<float, rows, columns>& patch, const Position& corner) const {
    static_assert(lane_count % rows == 0 && columns % length == 0);
    const Position first = corner.moved(lane_index() % rows, 0);
    Out* const line =
        static_cast<Out*>(out_.data) + out_.offset(first.outer, first.inner, first.row, 0);
    sync_warp();
    if (store == GemmStore::columns && out_.column_stride == 1) {
      finish_unaligned_rows(patch, corner, line);
    } else {
      finish_runs(patch, first, line);
    }
    sync_warp();
  }

  TW_INLINE void close() const {}

 private:
  static constexpr int length = 8;

  template <int rows, int columns>
  TW_INLINE void finish_runs(const Patch<float, rows, columns>& patch, const Position& first,
                             Out* line) const {
    const int row = lane_index() % rows;
#pragma unroll
    for (int skip = 0; skip < columns; skip += lane_count / rows * length) {
      const int across = skip + lane_index() / rows * length;
      const Position at = first.moved(0, across);
      if (across < columns && at.row < output_.m && at.column < output_.n) {
        auto sums = reinterpret_cast<Vector<float, length>&>(patch.at(row, across));
        const int count = output_.n - at.column;
        if (output_.epilogue.bias.data != nullptr) {
          OutputRun<length, 0, 1>{at, count}.add(sums.elements, 1.0F, output_.epilogue.bias);
        }
        store_channels<store == GemmStore::rows>(
            sums.elements, line + at.column * out_.column_stride, out_.column_stride, count);
      }
    }
  }

  // Lanes lie side by side in a row, whose place they get from the lane that found it.
  template <int rows, int columns>
  TW_INLINE void finish_unaligned_rows(const Patch<float, rows, columns>& patch,
                                       const Position& corner, Out* line) const {
#pragma unroll 1
    for (int skip = 0; skip < columns; skip += lane_count) {
      const int across = skip + lane_index();
      const Position at = corner.moved(0, across);
      const int count = across < columns && at.column < output_.n ? output_.m - at.row : 0;
      float bias[1] = {};
      if (output_.epilogue.bias.data != nullptr) {
        OutputRun<1, 0, 0>{at, count}.add(bias, 1.0F, output_.epilogue.bias);
      }
#pragma unroll 4
      for (int row = 0; row < rows; ++row) {
        Out* const to = read_lane_pointer(line, row) + at.column;
        if (row < count) {
          *to = narrow<Out>(patch.at(row, across) + bias[0]);
        }
      }
    }
  }

  const Output& output_;
  const PlaceMatrix& out_;
};

// What a convolution plugs into either main loop, besides its way to load A: see MatrixOutputs.
struct PlaceOutputs {
  template <class Basic>
  using Arguments = WithWindows<Basic>;

  template <class Out, GemmLayout layout, class Given>
  static TW_INLINE auto finisher(const Given& arguments) {
    return PlaceFinisher<Out, layout.store>(arguments.basic.output, arguments.basic.out);
  }
};

}  // namespace tw
