// The usual calls of attention. Windows and causal masks are no part of a kernel.
#pragma once

#include <string>

#include "tilewright/device.h"

namespace tw::tune {

// Prompts and single queries, with the keys whole and split; and single queries against a cache.
void call_attention(tw_device device, const std::string& type);

void call_attention_backward(tw_device device, const std::string& type);

// A mask and packed sequences, with their gradients; appending to a paged cache; and merging.
void call_attention_options(tw_device device, const std::string& type);

}  // namespace tw::tune
