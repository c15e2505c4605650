// The activation functions, as their papers define them.
#pragma once

#include "tilewright/matmul.h"

namespace tw::reference {

double activate(tw_activation activation, double x);

}  // namespace tw::reference
