// Turns sums into outputs, for any strides and every step of an Epilogue.
//
// A main loop first puts a patch of sums into shared memory. That frees this code from the matrix
// instruction's layout: neighbouring lanes store neighbouring outputs at any alignment, and one
// copy of the code serves every patch of a tile.
#pragma once

#include "common/gemm_arguments.h"
#include "common/gemm_config.h"

namespace tw {

// Two values as neighbouring elements of a 16-bit type.
template <class T>
TW_INLINE uint32_t narrow_pair(float low, float high) {
  return same_type<T, F16> ? f32_to_f16_pair(low, high) : f32_to_bf16_pair(low, high);
}

// The outputs that one lane finishes: `length` of them, evenly spaced, of which `count` exist.
template <int length, int row_step, int column_step>
struct OutputRun {
  Position first;
  int count;

  // Calls visit(index, element) for each place of the run in `matrix`.
  template <class T, class Visit>
  TW_INLINE void for_each(const Matrix& matrix, Visit visit) const {
    T* element = static_cast<T*>(matrix.data) +
                 matrix.offset(first.outer, first.inner, first.row, first.column);
    const int64_t step = matrix.offset(0, 0, row_step, column_step) * sizeof(T);
#pragma unroll
    for (int index = 0; index < length; ++index, element = step_global(element, step)) {
      if (index < count) {
        visit(index, *element);
      }
    }
  }

  // All the loads are issued before the first is used.
  template <class Real>
  TW_INLINE void add(Real (&values)[length], Real scale, const Matrix& addend) const {
    with_type(addend.dtype, [&]<class T>(T) {
      T loaded[length] = {};
      for_each<T>(addend, [&](int index, T element) { loaded[index] = element; });
#pragma unroll
      for (int index = 0; index < length; ++index) {
        values[index] += scale * widen<Real>(loaded[index]);
      }
    });
  }
};

template <class Real, int length>
TW_INLINE void activate(Activation activation, Real (&values)[length]) {
  const auto apply = [&](auto function) {
#pragma unroll
    for (Real& value : values) {
      value = function(value);
    }
  };
  if (activation == Activation::relu) {
    apply([](Real x) { return relu(x); });
  } else if constexpr (same_type<Real, float>) {
    if (activation == Activation::gelu) {
      apply([](float x) { return gelu(x); });
    } else if (activation == Activation::gelu_tanh) {
      apply([](float x) { return gelu_tanh(x); });
    } else if (activation == Activation::silu) {
      apply([](float x) { return silu(x); });
    }
  }
}

template <class Out, class Places, class Sum, int length>
TW_INLINE void finish_run(const Epilogue& epilogue, const Places& run, const Sum (&sums)[length]) {
  using Real = Choose<same_type<Out, int32_t>, double, float>;
  if constexpr (same_type<Out, int32_t>) {
    if (epilogue.is_plain()) {
      run.template for_each<Out>(epilogue.out, [&](int index, Out& out) { out = sums[index]; });
      return;
    }
  }
  Real values[length];
#pragma unroll
  for (int index = 0; index < length; ++index) {
    values[index] = static_cast<Real>(epilogue.alpha) * static_cast<Real>(sums[index]);
  }
  if (epilogue.c.data != nullptr) {
    run.add(values, static_cast<Real>(epilogue.beta), epilogue.c);
  }
  if (epilogue.bias.data != nullptr) {
    run.add(values, Real{1}, epilogue.bias);
  }
  activate(epilogue.activation, values);
  run.template for_each<Out>(epilogue.out,
                             [&](int index, Out& out) { out = narrow<Out>(values[index]); });
}

// One warp's patch of sums in shared memory.
template <class Sum, int rows, int columns>
struct Patch {
  static constexpr int pitch = columns + sum_row_padding;

  Sum* data;

  TW_INLINE Sum& at(int row, int column) const { return data[row * pitch + column]; }

  // Takes what the warp has written here as the sums from `corner` on of an m x n output, and
  // calls finish(run, sums) for each lane's share. Leaves the patch free for more.
  template <GemmStore store, class Finish>
  TW_INLINE void share_out(const int& m, const int& n, const Position& corner,
                           Finish finish) const {
    constexpr bool by_rows = store == GemmStore::rows;
    constexpr int width = by_rows ? columns : rows;  // lanes lie side by side along this axis
    constexpr int lanes_across = smaller(width, lane_count);
    constexpr int stride = lane_count / lanes_across;
    constexpr int length = rows * columns / width / stride;
    using Places = OutputRun<length, by_rows ? stride : 0, by_rows ? 0 : stride>;

    sync_warp();
#pragma unroll 1
    for (int across = lane_index() % lanes_across; across < width; across += lanes_across) {
      const int along = lane_index() / lanes_across;
      const int row = by_rows ? along : across;
      const int column = by_rows ? across : along;
      const Position first = corner.moved(row, column);
      if (first.row < m && first.column < n) {
        Sum sums[length];
#pragma unroll
        for (int index = 0; index < length; ++index) {
          sums[index] =
              by_rows ? at(row + index * stride, column) : at(row, column + index * stride);
        }
        const int left = by_rows ? m - first.row : n - first.column;
        finish(Places{first, divide_up(left, stride)}, sums);
      }
    }
    sync_warp();
  }
};

}  // namespace tw
