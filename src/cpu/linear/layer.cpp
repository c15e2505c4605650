#include "cpu/linear/layer.h"

#include <cmath>

#include "core/dtype.h"
#include "core/fault.h"

namespace tw::cpu {
namespace {

void check_positions(const LinearRope& rope, int64_t m) {
  for (const HeadCache* cache : {&rope.keys, &rope.values}) {
    for (int row = 0; cache->columns > 0 && row < m; ++row) {
      if (rope.positions[row] < 0 || rope.positions[row] >= cache->places) {
        fail_with_fault(Fault::positions, row);
      }
    }
  }
}

// An odd number of cache lines spreads a group's rows over the sets of the cache.
int64_t row_stride(int64_t bytes) {
  return (divide_up(bytes, cache_line) | 1) * cache_line;
}

void prefetch_block(const Matrix& matrix, int64_t row, int64_t rows, int64_t column,
                    int64_t columns) {
  if (matrix.data == nullptr || matrix.column_stride != 1) {
    return;
  }
  const int64_t size = info(matrix.dtype).size;
  for (int64_t index = row; index < row + rows; ++index) {
    prefetch_bytes(static_cast<std::byte*>(matrix.data) + matrix.offset(0, 0, index, column) * size,
                   columns * size);
  }
}

// One head of a cache, with a row for each place.
Matrix head_of(const HeadCache& cache, int64_t head) {
  const int64_t offset = head * cache.head_stride * info(cache.dtype).size;
  return {static_cast<std::byte*>(cache.data) + offset, cache.dtype, cache.place_stride,
          cache.column_stride};
}

}  // namespace

Layer::Layer(const Linear& problem)
    : weights(static_cast<const Weights&>(*problem.weights)),
      m(problem.m),
      buffer_bytes(weights.padded_k * sizeof(float)),
      prepared_bytes(row_stride(weights.encoded_bytes +
                                problem.output.rope.frequency_count * 2 * sizeof(float))),
      input_(problem.input),
      output_(problem.output) {
  check_positions(output_.rope, m);
}

void Layer::prepare(int64_t row, std::byte* buffer, std::byte* prepared) const {
  auto* values = reinterpret_cast<float*>(buffer);
  weights.linear_kernels.normalize(input_, row, weights.k, values);
  weights.encode(values, prepared);

  const LinearRope& rope = output_.rope;
  auto* turns = reinterpret_cast<float*>(prepared + weights.encoded_bytes);
  for (int pair = 0; pair < rope.frequency_count; ++pair) {
    const float angle = static_cast<float>(rope.positions[row]) * rope.frequencies[pair];
    turns[2 * pair] = rope.magnitude * std::cos(angle);
    turns[2 * pair + 1] = rope.magnitude * std::sin(angle);
  }
}

void Layer::prefetch_outputs(int64_t row, int64_t rows, int64_t strip) const {
  const int64_t end = output_.rope.positions == nullptr ? weights.n : output_.rope.query_columns;
  const int64_t per_output = output_.is_gated ? 2 : 1;
  const int64_t column = strip * strip_columns / per_output;
  const int64_t columns = smaller(strip_columns / per_output, end / per_output - column);
  prefetch_block(output_.out, row, rows, column, columns);
  if (output_.residual.data != output_.out.data) {
    prefetch_block(output_.residual, row, rows, column, columns);
  }
}

void Layer::finish(std::span<StripSums> sums, int64_t row, int64_t strip,
                   const std::byte* prepared) const {
  const int64_t column = strip * strip_columns;
  const int64_t columns = smaller<int64_t>(strip_columns, weights.n - column);
  weights.linear_kernels.activate(output_, sums, column, columns);
  if (output_.rope.positions != nullptr) {
    for (int64_t index = 0; index < std::ssize(sums); ++index) {
      finish_heads(sums[index], row + index, column, columns, prepared + index * prepared_bytes);
    }
    return;
  }
  const int64_t per_output = output_.is_gated ? 2 : 1;
  weights.kernels.finish({.out = output_.out, .c = output_.residual, .bias = {}, .beta = 1},
                         {.words = {std::as_bytes(sums).data(), sizeof(StripSums)},
                          .row = row,
                          .column = column / per_output,
                          .rows = std::ssize(sums),
                          .columns = columns / per_output});
}

// A strip may hold several heads, or parts of them.
void Layer::finish_heads(StripSums& sums, int64_t row, int64_t column, int64_t columns,
                         const std::byte* prepared) const {
  const LinearRope& rope = output_.rope;
  const auto* turns = reinterpret_cast<const float*>(prepared + weights.encoded_bytes);
  const int64_t first_key = rope.query_columns;
  const int64_t first_value = first_key + rope.keys.columns;
  for (int64_t at = column, count = 0; at < column + columns; at += count) {
    float* values = &sums[at - column];
    const int64_t in_head = at % rope.head_size;
    count = smaller(rope.head_size - in_head, column + columns - at);
    const int64_t turned = smaller(count, 2 * rope.frequency_count - in_head);
    if (at < first_value && turned > 0) {
      weights.linear_kernels.turn(values, turns + in_head, turned);
    }
    if (at < first_key) {
      weights.store(values, count, output_.out, row, at);
    } else {
      const Matrix head = at < first_value
                              ? head_of(rope.keys, (at - first_key) / rope.head_size)
                              : head_of(rope.values, (at - first_value) / rope.head_size);
      weights.store(values, count, head, rope.positions[row], in_head);
    }
  }
}

}  // namespace tw::cpu
