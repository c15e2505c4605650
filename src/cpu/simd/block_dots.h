// Dot products of a row of f32 with a row of weights that is not packed.
#pragma once

#include "cpu/simd/elements.h"

#include "common/blocks.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

// A block's 32 levels times x, added up to one vector.
HWY_INLINE Vec<float> times_levels(const BlockQ40& block, const float* x) {
  const Tag<float> floats;
  const Tag<int32_t> ints;
  auto sum = hn::Zero(floats);
  for (int i = 0; i < 16; i += lanes) {
    const auto codes = hn::PromoteTo(ints, hn::LoadU(Tag<uint8_t>(), block.levels.bytes + i));
    const auto low = hn::Sub(hn::And(codes, hn::Set(ints, 15)), hn::Set(ints, 8));
    const auto high = hn::Sub(hn::ShiftRight<4>(codes), hn::Set(ints, 8));
    sum = hn::MulAdd(hn::ConvertTo(floats, low), hn::LoadU(floats, x + i), sum);
    sum = hn::MulAdd(hn::ConvertTo(floats, high), hn::LoadU(floats, x + 16 + i), sum);
  }
  return sum;
}

HWY_INLINE Vec<float> times_levels(const BlockQ80& block, const float* x) {
  const Tag<float> floats;
  auto sum = hn::Zero(floats);
  for (int i = 0; i < BlockQ80::size; i += lanes) {
    const auto levels = hn::PromoteTo(Tag<int32_t>(), hn::LoadU(Tag<int8_t>(), block.levels + i));
    sum = hn::MulAdd(hn::ConvertTo(floats, levels), hn::LoadU(floats, x + i), sum);
  }
  return sum;
}

// `k` is a multiple of 32. Block is float for weights that are decoded already.
template <class Block>
float dot_row(const void* weights, const float* x, int64_t k) {
  const Tag<float> floats;
  const auto* block = static_cast<const Block*>(weights);
  auto sum = hn::Zero(floats);
  if constexpr (same_type<Block, float>) {
    for (int64_t i = 0; i < k; i += lanes) {
      sum = hn::MulAdd(hn::LoadU(floats, block + i), hn::LoadU(floats, x + i), sum);
    }
  } else {
    for (int64_t i = 0; i < k; i += Block::size, ++block) {
      const auto step = hn::Set(Tag<uint16_t>(), bit_cast<uint16_t>(block->step));
      const auto scale = has_f16 ? widen_bits<F16, lanes>(step) : hn::Set(floats, block->scale(0));
      sum = hn::MulAdd(times_levels(*block, x + i), scale, sum);
    }
  }
  return hn::GetLane(hn::SumOfLanes(floats, sum));
}

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
