// What the host knows about each row op.
#pragma once

#include <array>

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
};

constexpr const RowOpInfo& info(RowOp op) {
  return row_op_table[static_cast<size_t>(op)];
}

}  // namespace tw
