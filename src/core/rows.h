// What the host knows about each row op.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "common/rows/problem.h"

namespace tw {

struct RowOpInfo {
  const char* name;
  const char* source_name;  // of its struct in kernels/common/rows
  bool is_elementwise = false;
};

// In the order of RowOp.
inline constexpr std::array row_op_table = {
    RowOpInfo{"norm", "Norm"},
    RowOpInfo{"norm_backward", "NormBackward"},
    RowOpInfo{"gate", "Gate", true},
    RowOpInfo{"gate_backward", "GateBackward", true},
    RowOpInfo{"softmax", "Softmax"},
    RowOpInfo{"softmax_backward", "SoftmaxBackward"},
    RowOpInfo{"rope", "Rope"},
    RowOpInfo{"cross_entropy", "CrossEntropy"},
    RowOpInfo{"cross_entropy_backward", "CrossEntropyBackward", true},
    RowOpInfo{"adamw", "AdamW", true},
    RowOpInfo{"quantize", "Quantize"},
    RowOpInfo{"norm_quantize", "NormQuantize"},
    RowOpInfo{"square_sum", "SquareSum"},
    RowOpInfo{"clip", "Clip"},
};

constexpr const RowOpInfo& info(RowOp op) {
  return row_op_table[static_cast<size_t>(op)];
}

// A gradient norm is any number of `square_sum` problems and then a `clip`, which reads a total for
// each of their rows. The back end finds this much room for those; other calls have no totals.
inline std::optional<size_t> totals_bytes(std::span<const RowProblem> problems) {
  const RowProblem& last = problems.back();
  return last.op == RowOp::clip ? std::optional(sizeof(float) * last.columns) : std::nullopt;
}

inline std::vector<RowProblem> with_totals(std::span<const RowProblem> problems, void* room) {
  std::vector<RowProblem> placed(problems.begin(), problems.end());
  auto* next = static_cast<float*>(room);
  for (RowProblem& problem : std::span(placed).first(placed.size() - 1)) {
    RowOperand& totals = problem.operands[1];
    totals = {.data = next, .dtype = DType::f32, .is_scalar = true, .strides = {1}};
    for (int axis = 1; axis < problem.axes; ++axis) {
      totals.strides[axis] = totals.strides[axis - 1] * problem.sizes[axis - 1].value;
    }
    next += problem.rows;
  }
  placed.back().operands[0].data = room;
  return placed;
}

}  // namespace tw
