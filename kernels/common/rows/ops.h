// Every row op.
#pragma once

#include "common/rows/adamw.h"
#include "common/rows/cross_entropy.h"
#include "common/rows/gate.h"
#include "common/rows/gradient_norm.h"
#include "common/rows/norm.h"
#include "common/rows/quantize.h"
#include "common/rows/rope.h"
#include "common/rows/softmax.h"

namespace tw::rows {

template <class... Ops>
struct OpList {};

// In the order of RowOp.
using AllOps =
    OpList<Norm, NormBackward, Gate, GateBackward, Softmax, SoftmaxBackward, Rope, CrossEntropy,
           CrossEntropyBackward, AdamW, Quantize, NormQuantize, SquareSum, Clip>;

}  // namespace tw::rows
