// All that differs between the host and each GPU vendor. Every prelude defines, in namespace tw:
//
//   TW_INLINE, the fixed-width integers, bit_cast
//   f16_to_f32, f32_to_f16, f32_to_bf16       on bit patterns, rounding to nearest even
//   exp2_fast, reciprocal_fast                within two units in the last place
//   round_to_even                             of a double
//
// and a GPU's adds thread indices, barriers, copies to shared memory and MatrixStep.
#pragma once

#if defined(__CUDACC__)
#include "prelude/nvidia.h"
#elif defined(__HIP_DEVICE_COMPILE__)
#include "prelude/amd.h"
#else
#include "prelude/host.h"
#endif
