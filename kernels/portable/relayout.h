// Copies a batch of matrices with any strides into aligned rows that the main loops can read.
//
// Each thread gathers one 16-byte chunk element by element and stores it whole. The host shapes the
// block so that neighbouring threads read from the same cache lines: wide for a plain copy, tall
// for a transpose. L1 then does the work that a pass through shared memory would.
#pragma once

#include "common/gemm_arguments.h"

namespace tw::portable {

// T is any type of the elements' size. If each column has aligned, contiguous chunks, a thread can
// load those whole and transpose a square: its `height` is then a chunk's length.
template <class T, class From = Matrix, int height = 1>
struct Relayout {
  using Arguments = BasicRelayoutArguments<From>;
  static constexpr int threads = Arguments::threads;
  static constexpr int chunk_length = Arguments::chunk_bytes / sizeof(T);
  using Words = Vector<uint32_t, 4>;
  using Column = Choose<height == 1, T, Words>;

  static TW_INLINE void run(const Arguments& arguments) {
    const int chunks = arguments.block_chunks;
    const Position at =
        arguments.grid.corner(block_index(), threads / chunks * height, chunks * chunk_length)
            .moved(thread_index() / chunks * height, thread_index() % chunks * chunk_length);
    wait_for_earlier_kernels();
    allow_next_kernel();
    if (at.row >= arguments.rows || at.column >= arguments.columns + arguments.zeros) {
      return;
    }
    const From& from = arguments.from;
    const T* element =
        static_cast<const T*>(from.data) + from.offset(at.outer, at.inner, at.row, at.column);
    const int64_t step = from.column_stride * sizeof(T);
    Column columns[chunk_length] = {};
#pragma unroll
    for (int index = 0; index < chunk_length; ++index, element = step_global(element, step)) {
      if (at.column + index < arguments.columns) {
        columns[index] = *reinterpret_cast<const Column*>(element);
      }
    }
    const Matrix& to = arguments.to;
    T* place = static_cast<T*>(to.data) + to.offset(at.outer, at.inner, at.row, at.column);
#pragma unroll
    for (int row = 0; row < height; ++row, place += to.row_stride) {
      Vector<T, chunk_length> chunk;
#pragma unroll
      for (int index = 0; index < chunk_length; ++index) {
        chunk[index] = bit_cast<Vector<T, height>>(columns[index])[row];
      }
      *reinterpret_cast<Words*>(place) = bit_cast<Words>(chunk);
    }
  }
};

}  // namespace tw::portable
