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
class ColumnPair {
 public:
  // What a row brings from memory.
  struct Row {
    float scale = 1;
    int position = 0;
    uint32_t residuals[2] = {};
  };

  // `column` is even and below n. This touches no memory.
  TW_INLINE ColumnPair(const LinearFinish& finish, int column)
      : finish_(finish),
        output_(finish.output),
        column_(column),
        second_(smaller(column + 1, finish.n - 1)) {
    const int out_column = output_.is_gated ? column / 2 : column;
    const int next = output_.is_gated ? 0 : second_ - column;
    to_ = Place::in(output_.out, out_column, next);
    residual_ = Place::in(output_.residual, out_column, next);
    if (output_.rope.positions != nullptr) {
      aim_at_head(column);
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
    if (output_.rope.positions != nullptr) {
      fetched.position = output_.rope.positions[row];
    }
    if (output_.residual.data != nullptr) {
      fetched.residuals[0] = load_bits(residual_.at(row), residual_.dtype);
      fetched.residuals[1] = load_bits(residual_.at(row) + residual_.step, residual_.dtype);
    }
    return fetched;
  }

  TW_INLINE void finish(int row, const Row& fetched, const Vector<float, 2>& sums) const {
    float first[] = {sums[0] * scales_[0] * fetched.scale + biases_[0]};
    float second[] = {sums[1] * scales_[1] * fetched.scale + biases_[1]};
    if (output_.activation != Activation::none) {
      activate(output_.activation, first);
      if (!output_.is_gated) {
        activate(output_.activation, second);
      }
    }
    if (output_.is_gated) {
      first[0] *= second[0];
    }
    if (frequency_index_ >= 0) {
      Rotation::by(fetched.position * frequency_, output_.rope.magnitude)
          .apply(first[0], second[0]);
    }
    if (output_.residual.data != nullptr) {
      first[0] += value_of_bits(fetched.residuals[0], residual_.dtype);
      second[0] += value_of_bits(fetched.residuals[1], residual_.dtype);
    }
    if (places_ >= 0 && (fetched.position < 0 || fetched.position >= places_)) {
      finish_.fault.raise(Fault::positions, row);
    } else {
      store_pair(to_.at(places_ >= 0 ? fetched.position : row), to_.step, to_.dtype, first[0],
                 second[0]);
    }
  }

  // Finishes the rows from `first` up to `end`, `step` apart. sums_of(row) gives a row's two sums.
  template <class SumsOf>
  TW_INLINE void finish_rows(int first, int end, int step, SumsOf sums_of) const {
    constexpr int batch = 4;
#pragma unroll 1
    for (; first < end; first += batch * step) {
      Row fetched[batch];
      Vector<float, 2> sums[batch];
      static_for<batch>([&](int index) {
        const int row = first + index * step < end ? first + index * step : first;
        fetched[index] = fetch(row);
        sums[index] = sums_of(row);
      });
      static_for<batch>([&](int index) {
        if (first + index * step < end) {
          finish(first + index * step, fetched[index], sums[index]);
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

    static TW_INLINE Place in(const Matrix& matrix, int column, int next) {
      const int size = float_size(matrix.dtype);
      return {static_cast<char*>(matrix.data) + matrix.column_stride * size * column,
              matrix.row_stride * size, matrix.column_stride * size * next, matrix.dtype};
    }

    TW_INLINE char* at(int row) const { return data + row * row_stride; }
  };

  TW_INLINE void aim_at_head(int column) {
    const LinearRope& rope = output_.rope;
    const int in_head = static_cast<int>(finish_.head_size.remainder(column));
    const int first_value = rope.query_columns + rope.keys.columns;
    if (column < first_value && in_head / 2 < rope.frequency_count) {
      frequency_index_ = in_head / 2;
    }
    if (column >= rope.query_columns) {
      const HeadCache& cache = column < first_value ? rope.keys : rope.values;
      const int head = static_cast<int>(finish_.head_size.quotient(
          column - (column < first_value ? rope.query_columns : first_value)));
      to_ =
          Place::in({cache.data, cache.dtype, cache.place_stride, cache.column_stride}, in_head, 1);
      to_.data += head * cache.head_stride * float_size(cache.dtype);
      places_ = static_cast<int>(smaller<int64_t>(cache.places, 0x7fffffff));
    }
  }

  const LinearFinish& finish_;
  const LinearOutput& output_;
  int column_;
  int second_;
  Vector<float, 2> scales_ = {1, 1};
  Vector<float, 2> biases_ = {0, 0};
  Place to_;
  Place residual_;
  int places_ = -1;           // of the cache, if that is where the pair goes
  int frequency_index_ = -1;  // if the pair is turned
  float frequency_ = 0;
};

// Finishes sums that a matmul has left in memory.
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
      ColumnPair pair(finish, column);
      pair.fetch_columns();
      pair.finish_rows(first, smaller(first + Arguments::rows, finish.m), 1, [&](int row) {
        const float* sums = arguments.sums + int64_t{row} * finish.n;
        return Vector<float, 2>{sums[column], sums[smaller(column + 1, finish.n - 1)]};
      });
    }
  }
};

}  // namespace tw::portable
