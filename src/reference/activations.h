// The activation functions, as their papers define them.
#pragma once

#include "tilewright/matmul.h"

namespace tw::reference {

// p and q are the arguments of those that have any.
double activate(tw_activation activation, double x, double p = 1, double q = 1);

double activation_slope(tw_activation activation, double x, double p = 1, double q = 1);

}  // namespace tw::reference
