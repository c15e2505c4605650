// A row of Q or K on its way to int8: four lanes hold it, and rotate it by a Hadamard matrix.
//
// The order of channels is free, as long as Q, K and the mean agree. So each 16 bytes that a lane
// reads serve as a fragment of A just as they are, and two rows of A stand for one of ours.
#pragma once

#include "common/attention_arguments.h"
#include "hopper/e4m3.h"
#include "portable/epilogue.h"
#include "portable/lanes.h"

namespace tw::hopper {

TW_INLINE float maximum_or_nan(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

// Eight elements of a row, or zeros if there are none. Written as a branch in C++, each load would
// be waited for before the next.
template <class T>
TW_INLINE Vector<uint32_t, 4> read_chunk(const T* row, int channel, int length) {
  Vector<uint32_t, 4> words = {};
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global.v4.b32 {%0, %1, %2, %3}, [%4]; }"
               : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3])
               : "l"(row + channel), "r"(row != nullptr && channel < length ? 1 : 0));
  return words;
}

// A lane's quarter of a row as it lies in memory.
template <class T>
struct RawRow {
  static constexpr int steps = EightBitOperands::block / 32;

  Vector<uint32_t, 4> chunks[steps];

  TW_INLINE RawRow(const T* row, int length) {
#pragma unroll
    for (int step = 0; step < steps; ++step) {
      chunks[step] = read_chunk(row, 32 * step + lane_index() % 4 * 8, length);
    }
  }

  // `other` is the same row in the whole warp.
  TW_INLINE float dot(const RawRow& other) const {
    float sums[MatrixStep<T>::sum_count] = {};
#pragma unroll
    for (int step = 0; step < steps; ++step) {
      const Vector<uint32_t, 4>& b = other.chunks[step];
      MatrixStep<T>::multiply(sums, chunks[step], {b[0], b[2], b[1], b[3]});
    }
    return sums[0] + sums[6];
  }
};

// The rotation comes out sqrt(128) times too large.
template <class T>
class RotatedRow {
 public:
  TW_INLINE explicit RotatedRow(const RawRow<T>& row) {
    add_rotated_sixteens(row, 1);
    rotate_among_sixteens();
  }

  // Of row - mean.
  TW_INLINE RotatedRow(const RawRow<T>& row, const RawRow<T>& mean) {
    add_rotated_sixteens(mean, -1);
    add_rotated_sixteens(row, 1);
    rotate_among_sixteens();
  }

  // The largest magnitude in this lane, or NaN if any is. It is never so small that a product of
  // two scales would be 0.
  TW_INLINE float largest() const {
    float top = 0x1p-40F;
#pragma unroll
    for (int index = 0; index < count; ++index) {
      top = maximum_or_nan(top, fabsf(values_[index / 8][index % 8]));
    }
    return top;
  }

  // With `top` as 127.
  TW_INLINE void store(int8_t* row, float top) const {
    const float factor = 127 * reciprocal_fast(top);
    Vector<uint32_t, 4> chunks[2];
#pragma unroll
    for (int word = 0; word < count / 4; ++word) {
      const float* v = &values_[word / 2][word % 2 * 4];
      chunks[word / 4][word % 4] =
          f32_to_bytes<true>(v[0] * factor, v[1] * factor, v[2] * factor, v[3] * factor);
    }
    auto* to = reinterpret_cast<Vector<uint32_t, 4>*>(row) + lane_index() % 4;
    to[0] = chunks[0];
    to[4] = chunks[1];
  }

 private:
  static constexpr int steps = RawRow<T>::steps;
  static constexpr int count = 8 * steps;

  // The tensor cores multiply by `sign` times the Hadamard matrix of order 16.
  TW_INLINE void add_rotated_sixteens(const RawRow<T>& row, float sign) {
    const int column = lane_index() / 4;
    const float first = __popc(column & lane_index() % 4 * 2) % 2 == 0 ? sign : -sign;
    const uint32_t pair = narrow_pair<T>(first, column % 2 == 0 ? first : -first);
#pragma unroll
    for (int step = 0; step < steps; ++step) {
      MatrixStep<T>::multiply(values_[step], row.chunks[step],
                              {pair, pair, pair, pair ^ 0x80008000U});
    }
  }

  // Between the two rows of each step, and among the steps.
  TW_INLINE void rotate_among_sixteens() {
    butterflies<2>();
    butterflies<8>();
    butterflies<16>();
  }

  template <int distance>
  TW_INLINE void butterflies() {
#pragma unroll
    for (int index = 0; index < count; ++index) {
      if ((index & distance) == 0) {
        float& low = values_[index / 8][index % 8];
        float& high = values_[(index + distance) / 8][(index + distance) % 8];
        const float difference = low - high;
        low += high;
        high = difference;
      }
    }
  }

  float values_[steps][8] = {};
};

}  // namespace tw::hopper
