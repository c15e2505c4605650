// Turns a linear layer's sums into outputs. A thread takes two neighbouring columns, which is all
// that a gate or RoPE needs.
#pragma once

#include "common/linear_arguments.h"
#include "portable/epilogue.h"
#include "portable/linear/elements.h"
#include "portable/rotation.h"
#include "portable/static_for.h"

namespace tw::portable {

// Loads come apart from their uses, so that a main loop can start them before it has the sums.
template <OutputFormat format>
class ColumnPair {
 public:
  // What a row brings from memory.
  struct Row {
    float scale = 1;
    int position = 0;
    Vector<uint32_t, 2> residuals = {};
  };

  // `column` is even and below n. This touches no memory.
  TW_INLINE ColumnPair(const LinearFinish& finish, int column)
      : finish_(finish),
        output_(finish.output),
        column_(column),
        second_(format.is_plain ? column + 1 : smaller(column + 1, finish.n - 1)),
        to_(place_in(output_.out)) {
    if constexpr (format.has_rope) {
      aim_at_head();
    }
  }

  // Loads what all rows share.
  TW_INLINE void fetch_columns() {
    if (finish_.column_scales != nullptr) {
      scales_ = {finish_.column_scales[column_], finish_.column_scales[second_]};
    }
    if (output_.bias != nullptr) {
      biases_ = {output_.bias[column_], output_.bias[second_]};
    }
    if (frequency_index_ >= 0) {
      frequency_ = output_.rope.frequencies[frequency_index_];
    }
  }

  TW_INLINE Row fetch(int row) const {
    Row fetched;
    if (finish_.row_scales != nullptr) {
      fetched.scale = finish_.row_scales[row];
    }
    if constexpr (format.has_rope) {
      fetched.position = output_.rope.positions[row];
    }
    if constexpr (format.has_residual) {
      const Place from = place_in(output_.residual);
      fetched.residuals = {load_bits(from.at(row), from.dtype),
                           load_bits(from.at(row) + from.step, from.dtype)};
    }
    return fetched;
  }

  TW_INLINE void finish(int row, const Row& fetched, const Vector<float, 2>& sums) const {
    float values[] = {sums[0] * scales_[0] * fetched.scale + biases_[0],
                      sums[1] * scales_[1] * fetched.scale + biases_[1]};
    const float up = values[1];
    activate(format.activation, values);
    if constexpr (format.is_gated) {
      values[0] *= up;
    }
    if (frequency_index_ >= 0) {
      Rotation::by(fetched.position * frequency_, output_.rope.magnitude)
          .apply(values[0], values[1]);
    }
    if constexpr (format.has_residual) {
      static_for<2>([&](int index) {
        values[index] += value_of_bits(fetched.residuals[index], type_of(output_.residual.dtype));
      });
    }
    const bool is_cached = places_ >= 0;
    char* to = to_.at(is_cached ? fetched.position : row);
    if (is_cached && (fetched.position < 0 || fetched.position >= places_)) {
      finish_.fault.raise(Fault::positions, row);
    } else if constexpr (format.is_plain && !format.is_gated) {
      store_neighbours(to, format.dtype, values[0], values[1]);
    } else {
      store_pair(to, format.is_gated ? 0 : to_.step, type_of(to_.dtype), values[0], values[1]);
    }
  }

  // Finishes the rows from `first` up to `end`, `step` apart, with the loads of `batch` rows in
  // flight at once. sums_of(row) gives a row's two sums.
  template <int batch, class SumsOf>
  TW_INLINE void finish_rows(int first, int end, int step, SumsOf sums_of) const {
#pragma unroll 1
    for (; first < end; first += batch * step) {
      Row fetched[batch];
      static_for<batch>(
          [&](int index) { fetched[index] = fetch(smaller(first + index * step, end - 1)); });
      static_for<batch>([&](int index) {
        if (const int row = first + index * step; row < end) {
          finish(row, fetched[index], sums_of(row));
        }
      });
    }
  }

 private:
  // The pair's columns in a matrix. Strides count bytes, and `step` is 0 if there is only one.
  struct Place {
    char* data;
    int64_t row_stride;
    int64_t step;
    DType dtype;

    TW_INLINE char* at(int row) const { return data + row * row_stride; }
  };

  static TW_INLINE DType type_of(DType given) {
    return format.is_plain ? format.dtype : given;
  }

  TW_INLINE Place place_in(const Matrix& matrix, int column) const {
    const int size = float_size(type_of(matrix.dtype));
    const int64_t step = format.is_plain ? size : matrix.column_stride * size;
    return {static_cast<char*>(matrix.data) + column * step, matrix.row_stride * size,
            format.is_gated || second_ == column_ ? 0 : step, type_of(matrix.dtype)};
  }

  TW_INLINE Place place_in(const Matrix& matrix) const {
    return place_in(matrix, format.is_gated ? column_ / 2 : column_);
  }

  TW_INLINE void aim_at_head() {
    const LinearRope& rope = output_.rope;
    const int in_head = static_cast<int>(finish_.head_size.remainder(column_));
    const int first_value = rope.query_columns + rope.keys.columns;
    if (column_ < first_value && in_head / 2 < rope.frequency_count) {
      frequency_index_ = in_head / 2;
    }
    if (column_ >= rope.query_columns) {
      const HeadCache& cache = column_ < first_value ? rope.keys : rope.values;
      const int head = static_cast<int>(finish_.head_size.quotient(
          column_ - (column_ < first_value ? rope.query_columns : first_value)));
      to_ = place_in({cache.data, cache.dtype, cache.place_stride, cache.column_stride}, in_head);
      to_.data += head * cache.head_stride * float_size(to_.dtype);
      places_ = static_cast<int>(smaller<int64_t>(cache.places, 0x7fffffff));
    }
  }

  const LinearFinish& finish_;
  const LinearOutput& output_;
  int column_;
  int second_;
  Place to_;
  int places_ = -1;           // of the cache, if that is where the pair goes
  int frequency_index_ = -1;  // if the pair is turned
  float frequency_ = 0;
  Vector<float, 2> scales_ = {1, 1};
  Vector<float, 2> biases_ = {0, 0};
};

// Finishes sums that a matmul has left in memory.
template <OutputFormat format>
struct FinishSums {
  using Arguments = FinishArguments;
  static constexpr int threads = Arguments::threads;

  static TW_INLINE void run(const Arguments& arguments) {
    const LinearFinish& finish = arguments.finish;
    const int across = divide_up(finish.n, 2 * threads);
    const int column = 2 * (static_cast<int>(block_index() % across) * threads + thread_index());
    const int first = static_cast<int>(block_index() / across) * Arguments::rows;
    allow_next_kernel();
    wait_for_earlier_kernels();
    if (column < finish.n) {
      ColumnPair<format> pair(finish, column);
      pair.fetch_columns();
      pair.template finish_rows<Arguments::rows>(
          first, smaller(first + Arguments::rows, finish.m), 1, [&](int row) {
            const float* sums = arguments.sums + int64_t{row} * finish.n;
            return Vector<float, 2>{sums[column], sums[smaller(column + 1, finish.n - 1)]};
          });
    }
  }
};

}  // namespace tw::portable
