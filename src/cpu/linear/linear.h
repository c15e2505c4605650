// Linear layers on stored weights, on the CPU.
#pragma once

#include "core/backend.h"

namespace tw::cpu {

std::unique_ptr<PackedWeights> pack_weights(const Context& context, const StoredWeights& stored);

const char* linear(const Context& context, const Linear& problem);

const char* embedding(const Context& context, const Embedding& problem);

const char* block_linear(const Context& context, const WeightType& type,
                         const BlockLinear& problem);

}  // namespace tw::cpu
