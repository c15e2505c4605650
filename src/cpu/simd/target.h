// Sets up Highway for the one instruction set of a translation unit. Include it before all else.
//
// A port names its target in HWY_BASELINE_TARGETS. Only the code between HWY_BEFORE_NAMESPACE and
// HWY_AFTER_NAMESPACE may use those instructions, and it lives in a namespace of that target's own.
// A compiler flag would also reach inline functions that the linker shares with other files.
#pragma once

#define HWY_COMPILE_ONLY_STATIC
// Our vectors have a fixed size, whatever -march allows.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
// On Arm, GCC would else give our code the crypto extension, which std::array lacks to inline it.
#define TOOLCHAIN_MISS_SYS_AUXV_H
#include <hwy/highway.h>

#include "common/formats.h"

// These templates take vectors here, so they too need the target.
HWY_BEFORE_NAMESPACE();
#include "common/activations.h"
HWY_AFTER_NAMESPACE();

#include "cpu/kernels.h"

namespace tw::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr int lanes = HWY_LANES(Word);

template <class T, int count = lanes>
using Tag = hn::FixedTag<T, count>;

template <class T, int count = lanes>
using Vec = hn::Vec<Tag<T, count>>;

// Loops over registers must be unrolled whole, or their arrays end up in memory.
#define TW_UNROLL _Pragma("GCC unroll 16")

// Marks a lambda that is a step of a loop. One that is called passes its vectors through memory,
// and computes those that nothing reads.
#ifdef TW_MSVC
#define TW_STEP
#else
#define TW_STEP HWY_ATTR __attribute__((always_inline))
#endif

}  // namespace tw::cpu::HWY_NAMESPACE
