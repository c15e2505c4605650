// Filters as panels for the micro-kernels: [tap][word of channels][filter].
#pragma once

#include "cpu/conv/patch.h"

namespace tw::cpu {

// Packs up to `nr` filters of a group, with `pitch` words for each tap.
void pack_filters(const Kernels& kernels, const Conv& problem, int64_t group, Range filters,
                  int64_t pitch, Words panel);

}  // namespace tw::cpu
