// The row ops, compiled for each instruction set.
#pragma once

#include <span>

#include "common/rows/problem.h"

namespace tw::cpu {

using RowLoop = void (*)(const RowProblem& problem, const RowTask& task, FaultFlag fault);

// Floats from one strip's column sums to the next. They are whole vectors, which need no masks, and
// no two threads write to one cache line.
inline int64_t strip_pitch(const RowProblem& problem) {
  return round_up(int64_t{problem.columns}, 16);
}

// By RowOp.
std::span<const RowLoop> avx512_row_loops();
std::span<const RowLoop> avx2_row_loops();
std::span<const RowLoop> portable_row_loops();

// For contiguous rows of one type: bf16, or any if they are short. Null for an op that has no such
// loop.
RowLoop avx512_bf16_row_loop(RowOp op);
RowLoop avx512_short_row_loop(RowOp op, DType dtype);
RowLoop avx2_short_row_loop(RowOp op, DType dtype);

}  // namespace tw::cpu
