#include <atomic>

#include "cpu/matmul/block.h"
#include "cpu/matmul/general.h"
#include "cpu/threads.h"

namespace tw::cpu {
namespace {

// Calls body(row) for each row of an area, given the cycles that an element takes.
template <class Body>
void for_each_row(const Area& area, double cycles, const Body& body) {
  constexpr int64_t task_elements = 1 << 14;
  const int64_t task_rows = divide_up(task_elements, area.columns + 1);
  const int workers = workers_for(cycles * static_cast<double>(area.rows * area.columns));
  parallel_for(divide_up(area.rows, task_rows), workers, [&](int64_t task, int /*worker*/) {
    for (int64_t row = task * task_rows; row < smaller(area.rows, (task + 1) * task_rows); ++row) {
      body(row);
    }
  });
}

// Rows are a little further apart than they need be, which spreads them over the cache's sets.
Matrix rows_in(std::byte* memory, DType dtype, int64_t length) {
  return {memory, dtype, round_up(length, coded_run) + cache_line / 2, 1};
}

// Bytes that each stand for one value.
template <class T>
Matrix look_up(const Matrix& from, const Area& area, DType dtype, std::byte* memory) {
  std::array<T, 256> table;
  with_any_type(from.dtype, [&]<class Stored>(Stored) {
    if constexpr (sizeof(Stored) == 1) {
      for (int bits = 0; bits < 256; ++bits) {
        table[bits] = narrow<T>(widen<float>(bit_cast<Stored>(static_cast<uint8_t>(bits))));
      }
    }
  });
  const Matrix to = rows_in(memory, dtype, area.columns);
  for_each_row(area, 1, [&](int64_t row) {
    const auto* bytes = reinterpret_cast<uint8_t*>(address_of(from, area.row + row, area.column));
    auto* values = reinterpret_cast<T*>(address_of(to, row, 0));
    const int64_t stride = from.column_stride;
    for (int64_t column = 0, count = area.columns; column < count; ++column) {
      values[column] = table[bytes[column * stride]];
    }
  });
  return to;
}

template <class Real>
Matrix decode_runs(const Matrix& lines, const Coding& coding, const Area& area, DType dtype,
                   std::byte* memory) {
  const Matrix to = rows_in(memory, dtype, area.columns);
  for_each_row(area, 6, [&](int64_t row) {
    for (int64_t k = 0; k < area.columns; k += coded_run) {
      const auto count = static_cast<int>(smaller<int64_t>(coded_run, area.columns - k));
      Real values[coded_run];
      decode(lines, coding, {0, 0, area.row + row, area.column + k, 0, 1, count}, values);
      MatrixRun{0, 0, row, k, 0, 1, coded_run}.store(to, values);
    }
  });
  return to;
}

// Returns the bits of the row's amax.
template <class Real>
uint32_t finish_row(const GeneralMatmul& problem, const Area& area, const Matrix& sums,
                    int64_t row) {
  constexpr int length = 256;
  uint32_t amax = 0;
  for (int64_t column = 0; column < area.columns; column += length) {
    const auto count = static_cast<int>(smaller<int64_t>(length, area.columns - column));
    Real values[length];
    MatrixRun{0, 0, row, column, 0, 1, count}.load(sums, values);
    const MatrixRun run = {0, 0, area.row + row, area.column + column, 0, 1, count};
    const WholeEpilogue<Real, length> epilogue(problem.epilogue, problem.rare, run);
    amax = larger(amax, epilogue.finish(values));
    run.store(epilogue.out(), values);
  }
  return amax;
}

}  // namespace

Matrix decode_area(const Matrix& lines, const Coding& coding, const Area& area, DType dtype,
                   std::byte* memory) {
  if (!coding.is_plain() || holds_pair(lines.dtype)) {
    const auto decode = dtype == DType::f64 ? decode_runs<double> : decode_runs<float>;
    return decode(lines, coding, area, dtype, memory);
  }
  const auto convert =
      dtype == DType::f32 ? look_up<float> : (dtype == DType::f16 ? look_up<F16> : look_up<BF16>);
  // The copy keeps the order of memory.
  if (lines.row_stride == 1 && area.rows > coded_run) {
    const Area turned = {area.column, area.row, area.columns, area.rows};
    return convert(lines.transposed(), turned, dtype, memory).transposed();
  }
  return convert(lines, area, dtype, memory);
}

void multiply_f64(const Kernels& kernels, const Matmul& block, bool adds) {
  constexpr int64_t task_rows = 384;  // enough to repay the copy of a panel
  const int64_t width = kernels.sizes.nr / 2;
  const int64_t across = divide_up(block.n, width);
  const double cycles = static_cast<double>(block.m * block.n * block.k) / kernels.sizes.lanes;
  parallel_for(divide_up(block.m, task_rows) * across, workers_for(cycles),
               [&](int64_t task, int /*worker*/) {
                 const int64_t row = task / across * task_rows;
                 const int64_t column = task % across * width;
                 const Matrix& out = block.epilogue.out;
                 const Words sums = {address_of(out, row, column), out.row_stride * 2 * word_bytes};
                 for (int64_t k = 0; k == 0 || k < block.k; k += max_f64_depth) {
                   const int64_t depth = smaller<int64_t>(max_f64_depth, block.k - k);
                   kernels.multiply_f64(
                       rows_of(block.a, row, smaller(task_rows, block.m - row), k, depth),
                       columns_of(block.b, column, smaller(width, block.n - column), k, depth),
                       sums, adds || k > 0);
                 }
               });
}

void finish_area(const GeneralMatmul& problem, const Area& area, const Matrix& sums) {
  const DType out = problem.epilogue.out.dtype;
  const auto finish =
      out == DType::i32 || out == DType::f64 ? finish_row<double> : finish_row<float>;
  std::atomic<uint32_t> amax = 0;
  for_each_row(area, 8, [&](int64_t row) {
    const uint32_t found = finish(problem, area, sums, row);
    for (uint32_t known = amax; known < found && !amax.compare_exchange_weak(known, found);) {
    }
  });
  if (float* place = problem.rare.amax) {
    *place = bit_cast<float>(larger<uint32_t>(bit_cast<uint32_t>(*place), amax));
  }
}

}  // namespace tw::cpu
