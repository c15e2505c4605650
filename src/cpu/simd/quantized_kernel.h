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

// The dot product of one group's levels.
template <class Block, class Step>
HWY_INLINE Vec<float> dot(const RoundedSpan& x, const DecodedSpan<Block>& weights, int group) {
  constexpr int chain_words = Block::group / word_bytes / Step::chains;
  const Tag<int32_t> tag;
  Ints total = hn::Zero(tag);
  TW_UNROLL
  for (int chain = 0; chain < Step::chains; ++chain) {
    const bool is_corrected = chain == 0 && !Block::has_offsets;
    const Ints start = hn::Set(tag, is_corrected ? bit_cast<int32_t>(x.corrections[group]) : 0);
    const int first = (group * Step::chains + chain) * chain_words;
    Ints sums = Step::begin(start);
    TW_UNROLL
    for (int word = first; word < first + chain_words; ++word) {
      sums = Step::multiply_add(Step::spread(x.levels[word]), weights.levels[word], sums);
    }
    total = hn::Add(total, Step::end(sums, start));
  }
  return hn::ConvertTo(Tag<float>(), total);
}

// As little as can be comes after the dot products: instructions that wait fill the core's queues.
template <class Block, class Step>
HWY_INLINE Vec<float> add_product(const RoundedSpan& x, const DecodedSpan<Block>& weights,
                                  Vec<float> sums) {
  const Tag<float> tag;
  if constexpr (Block::has_offsets) {
    TW_UNROLL
    for (int group = 0; group < weights.groups; ++group) {
      const auto of_x = hn::Set(tag, bit_cast<float>(x.corrections[group]));
      sums = hn::MulAdd(of_x, weights.offsets[group], sums);
    }
  }
  const auto scale = hn::Set(tag, x.scale);
  const auto first = dot<Block, Step>(x, weights, 0);
  if constexpr (Block::group == span_size) {
    return hn::MulAdd(first, hn::Mul(weights.scales[0], scale), sums);
  } else {
    const auto second = dot<Block, Step>(x, weights, 1);
    const auto both = hn::MulAdd(second, weights.scales[1], hn::Mul(first, weights.scales[0]));
    return hn::MulAdd(both, scale, sums);
  }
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
    prefetch_line(x.data + row * x.stride + 2 * cache_line);
    const auto& of_x = *reinterpret_cast<const RoundedSpan*>(x.data + row * x.stride);
    std::array<Vec<float>, vectors> totals;
    TW_UNROLL
    for (int index = 0; index < vectors; ++index) {
      totals[index] = add_product<Block, Step>(of_x, weights[index],
                                               load_columns(sums[row], column + index * lanes));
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
          prefetch_line(reinterpret_cast<const void*>(ahead + byte));
        }
        multiply_span<Block, Step, vectors>(block, span, column, x, sums);
      }
    }
  }
}

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
