// What a port to one instruction set gives the linear layer.
#pragma once

#include <span>

#include "common/linear.h"
#include "cpu/linear/layout.h"

namespace tw::cpu {

// A row of f32 sums for one strip.
using StripSums = Columns<float>;

// sums += x * weights, for a few rows of x and an unpacked piece of a strip.
struct QuantisedTile {
  const std::byte* x = nullptr;  // RoundedSpans
  int64_t x_stride = 0;          // in bytes
  const std::byte* groups = nullptr;
  int64_t spans = 0;
  StripSums* sums = nullptr;
};

// The kernels for one quantised type. `blocks` are its PackedBlocks, and `groups` UnpackedGroups.
struct BlockKernels {
  struct Multiply {
    int rows = 0;
    void (*run)(const QuantisedTile& tile, Prefetcher& ahead) = nullptr;
  };

  std::string_view type;
  void (*round)(const float* row, int64_t spans, RoundedSpan* to) = nullptr;
  // sums += x * blocks, for one row. Prefetches what follows the blocks.
  void (*stream)(const RoundedSpan* x, const std::byte* blocks, int64_t count,
                 StripSums& sums) = nullptr;
  void (*unpack)(const std::byte* blocks, int64_t count, std::byte* groups) = nullptr;
  std::array<Multiply, 3> multiply = {};  // tallest first, down to one row
  int steps_per_span = 0;                 // that one of those takes with the prefetcher
};

struct LinearKernels {
  std::string_view name;  // that of the port's Kernels for i8
  std::array<BlockKernels, block_type_count> blocks = {};

  // Reads a row of x as f32, with the norm applied, and pads it with zeros to a whole span.
  void (*normalise)(const LinearInput& input, int64_t row, int64_t k, float* to) = nullptr;

  // Applies the bias, the activation and the gate in place, to `columns` sums from `column` on.
  void (*activate)(const LinearOutput& output, std::span<StripSums> rows, int64_t column,
                   int64_t columns) = nullptr;

  // Multiplies pairs of values by pairs of `turns`, as complex numbers. `count` is even.
  void (*turn)(float* values, const float* turns, int64_t count) = nullptr;
};

// Each has an entry for every instruction that its port has for i8.
std::span<const LinearKernels> avx512_linear_port();
std::span<const LinearKernels> avx2_linear_port();
std::span<const LinearKernels> portable_linear_port();

inline constexpr std::array linear_ports = {
#ifdef __x86_64__
    avx512_linear_port,
    avx2_linear_port,
#endif
    portable_linear_port,
};

}  // namespace tw::cpu
