// What the GPU preludes have in common. Device source includes no standard header.
#pragma once

namespace tw {

using int8_t = signed char;
using uint8_t = unsigned char;
using int16_t = short;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long long;
using uint64_t = unsigned long long;

struct F16;
struct BF16;

template <class To, class From>
TW_INLINE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  TW_COPY_BYTES(&to, &from, sizeof(To));
  return to;
}

TW_INLINE float infinity() {
  return bit_cast<float>(0x7f800000U);
}

TW_INLINE bool is_nan(float value) {
  return (bit_cast<uint32_t>(value) & 0x7fffffffU) > 0x7f800000U;
}

// A kernel may ask for few enough registers that this many of its blocks fit on a processor.
template <class Kernel>
constexpr int resident_blocks() {
  if constexpr (requires { Kernel::resident_blocks; }) {
    return Kernel::resident_blocks;
  } else {
    return 1;
  }
}

// `count` elements that move as one access.
template <class T, int count>
struct alignas(sizeof(T) * count < 16 ? sizeof(T) * count : 16) Vector {
  T elements[count];

  TW_INLINE T& operator[](int index) { return elements[index]; }
  TW_INLINE const T& operator[](int index) const { return elements[index]; }
};

// The matrix instruction for operands of type T, where the GPU has one. A warp adds an m x k tile
// of A times an n x k tile of B to m x n sums, of which each lane holds `sum_count`:
//
//   Fragment load_a(tile, row, k), load_b(tile, column, k)     from a SharedTile
//   void multiply(Sum (&sums)[sum_count], Fragment a, Fragment b)
//   int row(index), column(index)                              where this lane's sums lie
//   int column_offset(index)                                   column(index) - column(0)
//
// A lane's sums lie in `row_slots` rows, `row_run` consecutive ones in the same. Lanes that share a
// row are neighbours. `sums_are_fragments` says that sums lie as the next product's A must.
template <class T>
struct MatrixStep {
  static constexpr bool exists = false;
};

// The same for f32 on Hopper, with products that are not exact. With `is_swapped`, B times A gives
// the bits that A times B does without.
template <bool is_swapped>
struct SplitStep;

}  // namespace tw
