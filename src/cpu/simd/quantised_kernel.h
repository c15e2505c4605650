// The micro-kernel that multiplies rounded rows of x by quantised weights, for any number of rows.
//
// It decodes a span of a few vectors of columns into registers, and passes all the rows over them.
// So the weights are read in the order of memory and never copied, and the sums stay in the L1
// cache. Levels are multiplied as integers, and only each group's sum is scaled in f32: with groups
// of 32 that is two more multiplications for every eight dot products.
#pragma once

#include "cpu/simd/decoded_span.h"

#include "cpu/linear/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

// The product of two spans, but for x's scale.
template <class Block, class Step>
HWY_INLINE Floats multiply_spans(const RoundedSpan& x, const DecodedSpan<Block>& weights) {
  constexpr int group_words = Block::group / word_bytes;
  const Tag<int32_t> tag;
  Floats total = 0.0F;
  TW_UNROLL
  for (int group = 0; group < weights.groups; ++group) {
    const Word correction = x.corrections[group];
    const Ints start = hn::Set(tag, Block::has_offsets ? 0 : bit_cast<int32_t>(correction));
    Ints sums = Step::begin(start);
    TW_UNROLL
    for (int word = group * group_words; word < (group + 1) * group_words; ++word) {
      sums = Step::multiply_add(hn::Set(tag, x.levels[word]), weights.levels[word], sums);
    }
    const auto whole = hn::ConvertTo(Tag<float>(), Step::end(sums, start));
    total = group == 0 ? hn::Mul(whole, weights.scales[group])
                       : hn::MulAdd(whole, weights.scales[group], total.vector);
    if constexpr (Block::has_offsets) {
      total = hn::MulAdd(Floats(bit_cast<float>(correction)).vector, weights.offsets[group],
                         total.vector);
    }
  }
  return total;
}

template <class Block, class Step, int vectors>
HWY_INLINE void multiply_span(const PackedBlock<Block>& block, int span, size_t column,
                              const EncodedRows& x, StripSums* sums) {
  std::array<DecodedSpan<Block>, vectors> weights;
  TW_UNROLL
  for (int index = 0; index < vectors; ++index) {
    weights[index].decode(block, span, column + index * lanes);
  }
  for (int64_t row = 0; row < x.count; ++row) {
    // The hardware's prefetchers cannot follow so many rows.
    __builtin_prefetch(x.data + row * x.stride + 2 * cache_line);
    const auto& of_x = *reinterpret_cast<const RoundedSpan*>(x.data + row * x.stride);
    std::array<Vec<float>, vectors> totals;
    TW_UNROLL
    for (int index = 0; index < vectors; ++index) {
      totals[index] =
          hn::MulAdd(multiply_spans<Block, Step>(of_x, weights[index]).vector,
                     Floats(of_x.scale).vector, load_columns(sums[row], column + index * lanes));
    }
    TW_UNROLL
    for (int index = 0; index < vectors; ++index) {
      hn::StoreU(totals[index], Tag<float>(), &sums[row][column + index * lanes]);
    }
  }
}

template <class Block, class Step, int vectors>
void multiply_blocks(const EncodedRows& rows, const std::byte* blocks, int64_t count,
                     StripSums* sums) {
  using Packed = PackedBlock<Block>;
  constexpr int step_columns = vectors * lanes;
  constexpr int64_t step_bytes = sizeof(Packed) / (Packed::spans * strip_columns / step_columns);
  EncodedRows x = rows;
  intptr_t ahead = reinterpret_cast<intptr_t>(blocks) + prefetch_distance;
  for (const Packed& block : std::span(reinterpret_cast<const Packed*>(blocks), count)) {
#pragma GCC unroll 1
    for (int span = 0; span < Packed::spans; ++span, x.data += sizeof(RoundedSpan)) {
#pragma GCC unroll 1
      for (size_t column = 0; column < strip_columns; column += step_columns, ahead += step_bytes) {
#pragma GCC unroll 32
        for (int64_t byte = 0; byte < step_bytes; byte += cache_line) {
          __builtin_prefetch(reinterpret_cast<const void*>(ahead + byte));
        }
        multiply_span<Block, Step, vectors>(block, span, column, x, sums);
      }
    }
  }
}

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
