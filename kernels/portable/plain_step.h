// MatrixStep's interface in plain multiply-adds, for types and GPUs with no matrix instruction.
// Each lane keeps 4 x 4 sums and takes 4 of K at a time. Of a K-major operand it may take fewer
// lines.
#pragma once

#include "common/formats.h"

namespace tw {

template <class T, bool a_k_major, bool b_k_major, int lane_rows = 4, int lane_columns = 4>
struct PlainStep {
  static_assert((a_k_major || lane_rows == 4) && (b_k_major || lane_columns == 4));
  static constexpr int lanes_n = 8;
  static constexpr int lanes_m = lane_count / lanes_n;
  static constexpr int m = lane_rows * lanes_m;
  static constexpr int n = lane_columns * lanes_n;
  static constexpr int k = 4;
  static constexpr int sum_count = lane_rows * lane_columns;
  static constexpr int row_slots = lane_rows;
  static constexpr int row_run = lane_columns;
  static constexpr bool sums_are_fragments = false;
  using Sum = SumOf<T>;

  struct Fragment {
    Sum values[4][k];
  };

  template <class Tile>
  static TW_INLINE Fragment load_a(const Tile& tile, int first_row, int first_k) {
    return load<lane_rows>(tile, first_row, first_k, lane_index() / lanes_n, lanes_m);
  }

  template <class Tile>
  static TW_INLINE Fragment load_b(const Tile& tile, int first_column, int first_k) {
    return load<lane_columns>(tile, first_column, first_k, lane_index() % lanes_n, lanes_n);
  }

  static TW_INLINE void multiply(Sum (&sums)[sum_count], const Fragment& a, const Fragment& b) {
#pragma unroll
    for (int depth = 0; depth < k; ++depth) {
#pragma unroll
      for (int index = 0; index < sum_count; ++index) {
        sums[index] = add_sums(sums[index], a.values[index / lane_columns][depth] *
                                                b.values[index % lane_columns][depth]);
      }
    }
  }

  static TW_INLINE int row(int index) {
    return spread(a_k_major, lane_index() / lanes_n, lanes_m, index / lane_columns);
  }
  static TW_INLINE int column(int index) {
    return spread(b_k_major, lane_index() % lanes_n, lanes_n, index % lane_columns);
  }
  static TW_INLINE int column_offset(int index) {
    return spread(b_k_major, 0, lanes_n, index % lane_columns);
  }

 private:
  static constexpr int piece = sizeof(T) == 8 ? 2 : 4;  // elements in one access

  // A lane's four rows are adjacent if one access can read them. If instead it reads along K,
  // adjacent lanes take adjacent rows, which lie in different banks.
  static TW_INLINE int spread(bool k_major, int lane, int lanes, int index) {
    return k_major ? lane + index * lanes : 4 * lane + index;
  }

  template <int lines, class Tile>
  static TW_INLINE Fragment load(const Tile& tile, int row, int first_k, int lane, int lanes) {
    Fragment fragment;
#pragma unroll
    for (int line = 0; line < lines; ++line) {
#pragma unroll
      for (int first = 0; first < 4; first += piece) {
        const auto elements =
            Tile::k_major ? tile.template read<piece>(row + line * lanes, first_k + first, lane, 0)
                          : tile.template read<piece>(row + first, first_k + line, 4 * lane, 0);
#pragma unroll
        for (int index = first; index < first + piece; ++index) {
          Sum& value = Tile::k_major ? fragment.values[line][index] : fragment.values[index][line];
          value = widen<Sum>(elements[index - first]);
        }
      }
    }
    return fragment;
  }
};

}  // namespace tw
