// Copies a batch of matrices with any strides into aligned rows that the main loops can read.
//
// Each thread gathers one 16-byte chunk element by element and stores it whole. The host shapes the
// block so that neighbouring threads read from the same cache lines: wide for a plain copy, tall
// for a transpose. L1 then does the work that a pass through shared memory would.
#pragma once

#include "common/gemm_arguments.h"

namespace tw::portable {

// T is any type of the elements' size.
template <class T>
struct Relayout {
  using Arguments = RelayoutArguments;
  static constexpr int threads = Arguments::threads;
  static constexpr int chunk_length = Arguments::chunk_bytes / sizeof(T);
  using Chunk = Vector<T, chunk_length>;

  static TW_INLINE void run(const Arguments& arguments) {
    const int chunks = arguments.block_chunks;
    const Position at =
        arguments.grid.corner(block_index(), threads / chunks, chunks * chunk_length)
            .moved(thread_index() / chunks, thread_index() % chunks * chunk_length);
    wait_for_earlier_kernels();
    allow_next_kernel();
    if (at.row >= arguments.rows || at.column >= arguments.columns) {
      return;
    }
    const Matrix& from = arguments.from;
    const T* element =
        static_cast<const T*>(from.data) + from.offset(at.outer, at.inner, at.row, at.column);
    const int64_t step = from.column_stride * sizeof(T);
    Chunk chunk;
#pragma unroll
    for (int index = 0; index < chunk_length; ++index, element = step_global(element, step)) {
      chunk[index] = at.column + index < arguments.columns ? *element : T{};
    }
    const Matrix& to = arguments.to;
    T* place = static_cast<T*>(to.data) + to.offset(at.outer, at.inner, at.row, at.column);
    *reinterpret_cast<Vector<uint32_t, 4>*>(place) = bit_cast<Vector<uint32_t, 4>>(chunk);
  }
};

}  // namespace tw::portable
