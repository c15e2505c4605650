// One worker's share of a matmul, and the loops that can work it out.
#pragma once

#include "core/dtype.h"
#include "cpu/matmul/plan.h"

namespace tw::cpu {

// A rectangle of one output matrix, summed over a range of K. Its place counts from the start of
// that matrix, which is where `a`, `b` and the epilogue point.
struct Block {
  const Matrix& a;
  const Matrix& b;
  const Packed* packed;
  const Epilogue& epilogue;
  int64_t row;
  int64_t column;
  int64_t k;
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

// A worker's scratch memory, of the sizes that the plan gives.
struct Workspace {
  std::byte* rows;
  std::byte* panels;
  std::byte* sums;
};

void multiply_tiles(const Plan& plan, const Block& block, const Workspace& workspace);
void multiply_dots(const Plan& plan, const Block& block, const Workspace& workspace);

inline std::byte* address_of(const Matrix& matrix, int64_t row, int64_t column) {
  return static_cast<std::byte*>(matrix.data) +
         matrix.offset(0, 0, row, column) * info(matrix.dtype).size;
}

inline Lines rows_of(const Matrix& a, int64_t row, int64_t count, int64_t k, int64_t depth) {
  return {address_of(a, row, k), a.row_stride, a.column_stride, count, depth};
}

inline Lines columns_of(const Matrix& b, int64_t column, int64_t count, int64_t k, int64_t depth) {
  return {address_of(b, k, column), b.column_stride, b.row_stride, count, depth};
}

// Fetches lines in the order of memory, if they are contiguous either way.
inline Prefetcher prefetch(const Lines& lines, DType dtype, int64_t steps) {
  const int64_t size = info(dtype).size;
  if (lines.count <= 0 || lines.depth <= 0) {
    return {};
  }
  if (lines.depth_stride == 1) {
    return {lines.data, lines.count, lines.depth * size, lines.line_stride * size, steps};
  }
  if (lines.line_stride == 1) {
    return {lines.data, lines.depth, lines.count * size, lines.depth_stride * size, steps};
  }
  return {};
}

}  // namespace tw::cpu
