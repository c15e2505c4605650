// What a linear layer does to its sums before they are stored: bias, activation, gate and RoPE.
#pragma once

#include "cpu/simd/linear_input.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

// The compiler's own choice is a string instruction, which takes several times as long.
inline void clear_rows(std::span<StripSums> rows) {
  for (StripSums& row : rows) {
    TW_UNROLL
    for (int column = 0; column < strip_columns; column += lanes) {
      hn::StoreU(hn::Zero(Tag<float>()), Tag<float>(), &row[column]);
    }
  }
}

inline void activate_rows(const LinearOutput& output, std::span<StripSums> rows, int64_t column,
                          int64_t columns) {
  const Tag<float> tag;
  const Activation activation = output.activation;
  for (StripSums& row : rows) {
    float* sums = row.data();
    for (int64_t index = 0; output.bias != nullptr && index < columns; index += lanes) {
      const Floats bias = load_floats(output.bias + column + index, columns - index);
      hn::StoreU((bias + hn::LoadU(tag, sums + index)).vector, tag, sums + index);
    }
    if (output.is_gated) {
      for (int64_t index = 0; index < columns; index += 2 * lanes) {
        const auto low = hn::LoadU(tag, sums + index);
        const auto high = hn::LoadU(tag, sums + index + lanes);
        const Floats gate = activate(activation, Floats(hn::ConcatEven(tag, high, low)));
        hn::StoreU((gate * hn::ConcatOdd(tag, high, low)).vector, tag, sums + index / 2);
      }
    } else if (activation != Activation::none) {
      for (int64_t index = 0; index < columns; index += lanes) {
        const Floats values = hn::LoadU(tag, sums + index);
        hn::StoreU(activate(activation, values).vector, tag, sums + index);
      }
    }
  }
}

inline void turn_pairs(float* values, const float* turns, int64_t count) {
  for (int64_t index = 0; index < count; index += lanes) {
    const auto pairs = load_floats(values + index, count - index).vector;
    const auto turn = load_floats(turns + index, count - index).vector;
    const auto crossed = hn::Mul(hn::Reverse2(Tag<float>(), pairs), hn::DupOdd(turn));
    const auto turned =
        hn::MulAdd(pairs, hn::DupEven(turn), hn::OddEven(crossed, hn::Neg(crossed)));
    store_bits<lanes>(narrow_to_bits<float>(turned), values + index, 1, count - index);
  }
}

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
