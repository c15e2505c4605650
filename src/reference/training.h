// The definitions of the loss and the optimiser, in the manner of rows.h.
#pragma once

#include <span>

#include "reference/rows.h"
#include "tilewright/training.h"

namespace tw::reference {

// `row` is an index of the targets.
Bounded cross_entropy_lse(const tw_cross_entropy_args& args, const Index& row);
Bounded cross_entropy_loss(const tw_cross_entropy_args& args, const Index& row);
Bounded cross_entropy_gradient(const tw_cross_entropy_args& args, const Index& index);

struct AdamWElement {
  Bounded exp_avg;
  Bounded exp_avg_sq;
  Bounded parameter;
};

// After the step, for tensors with no master.
AdamWElement adamw_element(const tw_adamw_args& args, const tw_adamw_tensors& tensors,
                           const Index& index);

Bounded gradient_norm(std::span<const tw_tensor* const> gradients);
Bounded clipping_scale(Bounded norm, double max_norm);

}  // namespace tw::reference
