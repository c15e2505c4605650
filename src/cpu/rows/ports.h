// The row ops, compiled for each instruction set.
#pragma once

#include <span>

#include "common/rows/problem.h"

namespace tw::cpu {

using RowLoop = void (*)(const RowProblem& problem, const RowTask& task, FaultFlag fault);

// By RowOp.
std::span<const RowLoop> avx512_row_loops();
std::span<const RowLoop> avx2_row_loops();
std::span<const RowLoop> portable_row_loops();

// For rows that are all contiguous bf16. Null for an op that has no such loop.
RowLoop avx512_bf16_row_loop(RowOp op);

}  // namespace tw::cpu
