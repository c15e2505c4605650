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
template <class T>
struct MatrixStep {
  static constexpr bool exists = false;
};

}  // namespace tw
