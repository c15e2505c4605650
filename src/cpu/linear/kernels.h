// What a port to one instruction set gives the linear layer.
#pragma once

#include <span>

#include "common/linear.h"
#include "cpu/linear/layout.h"

namespace tw::cpu {

// How far ahead of their use streamed weights are asked for. Half as far costs 5% of the bandwidth.
inline constexpr int64_t prefetch_distance = 8192;

// A row of f32 sums for one strip.
using StripSums = Columns<float>;

// Rows of x in the form that some weights multiply: RoundedSpans, if those are quantised.
struct EncodedRows {
  const std::byte* data = nullptr;
  int64_t stride = 0;  // in bytes
  int64_t count = 0;
};

// The kernels for one quantised type.
struct BlockKernels {
  std::string_view type;
  void (*round)(const float* row, int64_t spans, RoundedSpan* to) = nullptr;
  // sums += x * blocks, for `count` PackedBlocks.
  void (*multiply)(const EncodedRows& x, const std::byte* blocks, int64_t count,
                   StripSums* sums) = nullptr;
};

// The dot product of x with a row of k weights that are not packed.
using RowDot = float (*)(const void* weights, const float* x, int64_t k);

struct LinearKernels {
  std::string_view name;  // that of the port's Kernels for i8
  std::array<BlockKernels, block_type_count> blocks = {};

  // Reads a row of x as f32, with the norm applied, and pads it with zeros to a whole span.
  void (*normalize)(const LinearInput& input, int64_t row, int64_t k, float* to) = nullptr;

  void (*clear)(std::span<StripSums> rows) = nullptr;

  // Applies the bias, the activation and the gate in place, to `columns` sums from `column` on.
  void (*activate)(const LinearOutput& output, std::span<StripSums> rows, int64_t column,
                   int64_t columns) = nullptr;

  // Multiplies pairs of values by pairs of `turns`, as complex numbers. `count` is even.
  void (*turn)(float* values, const float* turns, int64_t count) = nullptr;

  RowDot dot_floats = nullptr;
  RowDot dot_q4_0 = nullptr;
  RowDot dot_q8_0 = nullptr;
};

// Each has an entry for every instruction that its port has for i8.
std::span<const LinearKernels> avx512_linear_port();
std::span<const LinearKernels> avx2_linear_port();
std::span<const LinearKernels> neon_linear_port();
std::span<const LinearKernels> portable_linear_port();

inline constexpr std::array linear_ports = {
#ifdef TW_AVX512
    avx512_linear_port,
#endif
#ifdef TW_X86_64
    avx2_linear_port,
#endif
#ifdef TW_NEON
    neon_linear_port,
#endif
    portable_linear_port,
};

}  // namespace tw::cpu
