// The loops around a linear layer's products. They give the same bits for any number of threads.
#pragma once

#include "cpu/linear/layer.h"

namespace tw::cpu {

void run_layer(const Layer& layer);

}  // namespace tw::cpu
