// The two loops of a linear layer. Both give the same bits for any number of threads.
#pragma once

#include "cpu/linear/layer.h"

namespace tw::cpu {

// Reads the weights once for each row, at the speed of memory.
void stream_rows(const Layer& layer);

// Unpacks a slice of the weights into the cache, and passes many rows over it.
void multiply_in_tiles(const Layer& layer);

}  // namespace tw::cpu
