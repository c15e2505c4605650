// Attention on the CPU. Each op returns the name of the kernel that served it.
#pragma once

#include "core/backend.h"

namespace tw::cpu {

const char* attention(const Context& context, const Attention& problem);
const char* attention_backward(const Context& context, const AttentionBackward& problem);
const char* attention_merge(const Context& context, const AttentionMerge& problem);

}  // namespace tw::cpu
