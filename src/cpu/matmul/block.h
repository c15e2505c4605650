// One worker's share of a matmul, and the loops that can work it out.
#pragma once

#include "core/dtype.h"
#include "cpu/matmul/plan.h"

namespace tw::cpu {

class Packed;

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

inline Lines rows_of(const Matrix& a, int64_t row, int64_t count, int64_t k, int64_t depth) {
  return {address_of(a, row, k), a.row_stride, a.column_stride, count, depth};
}

inline Lines columns_of(const Matrix& b, int64_t column, int64_t count, int64_t k, int64_t depth) {
  return {address_of(b, k, column), b.column_stride, b.row_stride, count, depth};
}

// Fetches lines in the order of memory, if they are contiguous either way.
inline void prefetch(Prefetcher& prefetcher, const Lines& lines, int64_t element_bytes,
                     int64_t steps) {
  const bool is_along = lines.depth_stride == 1;
  const int64_t runs = is_along ? lines.count : lines.depth;
  const int64_t length = is_along ? lines.depth : lines.count;
  const int64_t stride = is_along ? lines.line_stride : lines.depth_stride;
  if (runs > 0 && length > 0 && (is_along || lines.line_stride == 1)) {
    prefetcher.aim(lines.data, runs, length * element_bytes, stride * element_bytes, steps);
  } else {
    prefetcher.rest();
  }
}

}  // namespace tw::cpu
