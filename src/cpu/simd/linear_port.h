// Builds a port's table of linear kernels from its instructions.
#pragma once

#include "cpu/simd/block_dots.h"
#include "cpu/simd/linear_output.h"
#include "cpu/simd/quantized_kernel.h"

namespace tw::cpu::HWY_NAMESPACE {

// StepFor<bits> multiplies weights of that many bits. The registers have room for a span of
// `vectors` vectors of columns, at up to twelve each.
template <template <int> class StepFor, int vectors>
constexpr LinearKernels make_linear_kernels(std::string_view name) {
  LinearKernels kernels = {.name = name,
                           .normalize = normalize_x,
                           .clear = clear_rows,
                           .activate = activate_rows,
                           .turn = turn_pairs,
                           .dot_floats = dot_row<float>,
                           .dot_q4_0 = dot_row<BlockQ40>,
                           .dot_q8_0 = dot_row<BlockQ80>};
  size_t count = 0;
  for_each_block([&]<class Block>(std::string_view type) {
    using Packed = PackedBlock<Block>;
    kernels.blocks.at(count++) = {
        .type = type,
        .round = round_spans<Block::group, Packed::zero, Block::has_offsets>,
        .multiply = multiply_blocks<Block, StepFor<Packed::level_bits>, vectors>};
  });
  return kernels;
}

}  // namespace tw::cpu::HWY_NAMESPACE
