// Which tokens sampling may draw, and how often.
#pragma once

#include <span>
#include <vector>

#include "tilewright/sample.h"

namespace tw::reference {

// The chance of each token. At least one logit is above -infinity.
std::vector<double> token_chances(std::span<const float> logits, const tw_sampling& sampling);

}  // namespace tw::reference
