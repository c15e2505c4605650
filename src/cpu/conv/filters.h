// Filters as panels for the micro-kernels: [tap][word of channels][filter].
#pragma once

#include "cpu/conv/patch.h"

namespace tw::cpu {

// Of filters and of channels: few enough that all their taps stay in the cache.
inline constexpr int64_t packed_filter_side = 64;

// Packs up to that many filters and channels of a group into their part of a panel, which has
// `pitch` words for each tap.
void pack_filters(const Kernels& kernels, const Conv& problem, int64_t group, Range filters,
                  Range channels, int64_t pitch, Words panel);

}  // namespace tw::cpu
