// Builds a port's table of linear kernels from its instructions and the size of its tile.
#pragma once

#include "cpu/simd/linear_output.h"
#include "cpu/simd/quantised_kernels.h"

namespace tw::cpu::HWY_NAMESPACE {

template <class Block, class Step, int rows, int vectors>
constexpr BlockKernels make_block_kernels(std::string_view type) {
  constexpr int group = Block::group;
  constexpr bool has_offsets = Block::has_offsets;
  return {.type = type,
          .round = round_spans<group, PackedBlock<Block>::zero, has_offsets>,
          .stream = stream_blocks<Block, Step>,
          .unpack = unpack_blocks<Block>,
          // Two rows already keep the multipliers busy, so other heights are made up of those.
          .multiply = {{{rows, multiply_groups<Step, rows, vectors, group, has_offsets>},
                        {2, multiply_groups<Step, 2, vectors, group, has_offsets>},
                        {1, multiply_groups<Step, 1, vectors, group, has_offsets>}}},
          .steps_per_span = span_size / group * strip_columns / (vectors * lanes)};
}

// StepFor<bits> multiplies weights of that many bits, in tiles of `rows` by `vectors` registers.
template <template <int> class StepFor, int rows, int vectors>
constexpr LinearKernels make_linear_kernels(std::string_view name) {
  LinearKernels kernels = {
      .name = name, .normalise = normalise_row, .activate = activate_rows, .turn = turn_pairs};
  size_t count = 0;
  for_each_block([&]<class Block>(std::string_view type) {
    using Step = StepFor<PackedBlock<Block>::level_bits>;
    kernels.blocks.at(count++) = make_block_kernels<Block, Step, rows, vectors>(type);
  });
  return kernels;
}

}  // namespace tw::cpu::HWY_NAMESPACE
