// Copies operands into rows and panels of words.
//
// Memory is always read in the direction in which it is contiguous, along K or across the lines.
// Where the layout wants the other one, a square of vectors is transposed in registers.
#pragma once

#include "cpu/simd/elements.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

// How elements of type T become words of Lanes. Unsigned lanes hold the element plus 128.
template <class T, class Lane>
struct Format {
  using Element = T;
  static constexpr int group = sizeof(Word) / sizeof(Lane);

  static HWY_INLINE Vec<Word> biased(Vec<Word> words) {
    return same_type<Lane, uint8_t> ? hn::Xor(words, hn::Set(Tag<Word>(), 0x80808080U)) : words;
  }

  // Successive words of one line, which has `depth` elements left.
  static HWY_INLINE Vec<Word> load_along(const T* from, int64_t stride, int64_t depth) {
    const auto bits = load_bits<lanes * group>(from, stride, depth);
    if constexpr (sizeof(T) == sizeof(Lane)) {
      return biased(hn::BitCast(Tag<Word>(), bits));
    } else if constexpr (group == 1) {
      return hn::BitCast(Tag<Word>(), widen_bits<T, lanes>(bits));
    } else {
      const auto elements = hn::BitCast(Tag<T, lanes * group>(), bits);
      return hn::BitCast(Tag<Word>(), hn::PromoteTo(Tag<Lane, lanes * group>(), elements));
    }
  }

  // One word of each of `count` lines, which have `depth` elements left.
  static HWY_INLINE Vec<Word> load_across(const T* from, int64_t line_stride, int64_t depth_stride,
                                          int64_t count, int64_t depth) {
    if constexpr (group == 1) {
      return load_along(from, line_stride, count);
    } else {
      auto words = hn::Zero(Tag<Word>());
      TW_UNROLL
      for (int index = 0; index < group; ++index) {
        if (index < depth) {
          const auto bits = load_bits<lanes>(from + index * depth_stride, line_stride, count);
          words = hn::Or(words, hn::ShiftLeftSame(in_low_lane(bits), index * 8 * sizeof(Lane)));
        }
      }
      return biased(words);
    }
  }

 private:
  static HWY_INLINE Vec<Word> in_low_lane(Vec<Bits<T>> bits) {
    if constexpr (sizeof(T) == sizeof(Lane)) {
      return hn::PromoteTo(Tag<Word>(), bits);
    } else {
      const auto values = hn::BitCast(Tag<Word>(), widen_bits<T, lanes>(bits));
      return hn::And(values, hn::Set(Tag<Word>(), hwy::LimitsMax<Bits<Lane>>()));
    }
  }
};

using Square = std::array<Vec<Word>, lanes>;

// Each round rotates the bits of (vector, lane) by one place, until the two have changed places.
HWY_INLINE void transpose(Square& square) {
  TW_UNROLL
  for (int round = 1; round < lanes; round *= 2) {
    const Square before = square;
    TW_UNROLL
    for (size_t pair = 0; pair < lanes / 2; ++pair) {
      square[pair] = hn::ConcatEven(Tag<Word>(), before[2 * pair + 1], before[2 * pair]);
      square[pair + lanes / 2] = hn::ConcatOdd(Tag<Word>(), before[2 * pair + 1], before[2 * pair]);
    }
  }
}

enum class Direction { along, across };

// Lines seen as a grid of words, a vector of which runs along a row of the grid.
template <class Format, Direction direction>
struct Grid {
  static constexpr int group = Format::group;
  static constexpr bool is_along = direction == Direction::along;

  Lines lines;

  [[nodiscard]] HWY_INLINE int64_t words() const { return divide_up(lines.depth, group); }
  [[nodiscard]] HWY_INLINE int64_t rows() const { return is_along ? lines.count : words(); }
  [[nodiscard]] HWY_INLINE int64_t columns() const { return is_along ? words() : lines.count; }

  // The part of the grid in which every load is contiguous and complete.
  [[nodiscard]] HWY_INLINE int64_t whole_rows() const {
    return is_along ? lines.count : lines.depth / group;
  }
  [[nodiscard]] HWY_INLINE int64_t contiguous_columns() const {
    if ((is_along ? lines.depth_stride : lines.line_stride) != 1) {
      return 0;
    }
    return is_along ? lines.depth / group : lines.count;
  }
  [[nodiscard]] HWY_INLINE int64_t whole_columns() const {
    return contiguous_columns() / lanes * lanes;
  }

  // A plain row is contiguous, and one of the whole_rows.
  template <bool is_whole, bool is_plain = is_whole>
  [[nodiscard]] HWY_INLINE Vec<Word> load(int64_t row, int64_t column) const {
    const auto* data = reinterpret_cast<const typename Format::Element*>(lines.data);
    if constexpr (is_along) {
      const int64_t stride = is_plain ? 1 : lines.depth_stride;
      return Format::load_along(data + row * lines.line_stride + column * group * stride, stride,
                                is_whole ? lanes * group : lines.depth - column * group);
    } else {
      const int64_t stride = is_plain ? 1 : lines.line_stride;
      return Format::load_across(data + row * group * lines.depth_stride + column * stride, stride,
                                 lines.depth_stride, is_whole ? lanes : lines.count - column,
                                 is_plain ? group : lines.depth - row * group);
    }
  }
};

template <class Grid>
HWY_NOINLINE void copy_grid(const Grid& source, Words to) {
  const Grid grid = source;  // a local, which the stores cannot be taken to change
  for (int64_t row = 0; row < grid.rows(); ++row) {
    const int64_t whole = row < grid.whole_rows() ? grid.whole_columns() : 0;
    for (int64_t column = 0; column < whole; column += lanes) {
      store_words(grid.template load<true>(row, column), to.from(row, column).data);
    }
    for (int64_t column = whole; column < grid.columns(); column += lanes) {
      store_words(grid.template load<false>(row, column), to.from(row, column).data);
    }
  }
}

template <class Grid>
HWY_INLINE void store_transposed(const Grid& grid, Square& square, int64_t column, Words to) {
  transpose(square);
  const int64_t count = grid.columns() - column;
  TW_UNROLL
  for (int index = 0; index < lanes; ++index) {
    if (index < count) {
      store_words(square[index], to.from(index, 0).data);
    }
  }
}

// Plain rows that are shorter than a vector, as in a small image. Masks keep them in registers.
template <class Grid>
HWY_NOINLINE void transpose_narrow(const Grid& source, int64_t row, Words to) {
  const Grid grid = source;
  Square square;
  TW_UNROLL
  for (int index = 0; index < lanes; ++index) {
    square[index] = grid.template load<false, true>(row + index, 0);
  }
  store_transposed(grid, square, 0, to.from(0, row));
}

// A square at the edge of the grid goes through memory, which keeps this slower path small.
template <class Grid>
HWY_NOINLINE void transpose_edge(const Grid& grid, int64_t row, int64_t column, Words to) {
  Square square;
#pragma GCC unroll 1
  for (int index = 0; index < lanes; ++index) {
    square[index] = row + index < grid.rows() ? grid.template load<false>(row + index, column)
                                              : hn::Zero(Tag<Word>());
  }
  store_transposed(grid, square, column, to.from(column, row));
}

template <class Grid>
HWY_NOINLINE void transpose_grid(const Grid& source, Words to) {
  const Grid grid = source;
  for (int64_t row = 0; row < grid.rows(); row += lanes) {
    const int64_t contiguous = row + lanes <= grid.whole_rows() ? grid.contiguous_columns() : 0;
    if constexpr (!HWY_MEM_OPS_MIGHT_FAULT) {
      if (contiguous > 0 && grid.columns() < lanes) {
        transpose_narrow(source, row, to);
        continue;
      }
    }
    const int64_t whole = contiguous < lanes ? 0 : contiguous;
    for (int64_t next = 0; next < whole; next += lanes) {
      const int64_t column = smaller(next, whole - lanes);  // the last square overlaps
      Square square;
      TW_UNROLL
      for (int index = 0; index < lanes; ++index) {
        square[index] = grid.template load<true>(row + index, column);
      }
      transpose(square);
      TW_UNROLL
      for (int index = 0; index < lanes; ++index) {
        store_words(square[index], to.from(column + index, row).data);
      }
    }
    for (int64_t column = whole; column < grid.columns(); column += lanes) {
      transpose_edge(source, row, column, to);
    }
  }
}

// Writes words so that their vectors run in the direction `wanted`: along gives rows, and across
// gives a panel.
template <class Format, Direction wanted>
void pack(const Lines& from, Words to) {
  constexpr Direction other = wanted == Direction::along ? Direction::across : Direction::along;
  const int64_t wanted_stride = wanted == Direction::along ? from.depth_stride : from.line_stride;
  const int64_t other_stride = wanted == Direction::along ? from.line_stride : from.depth_stride;
  if (wanted_stride != 1 && other_stride == 1) {
    transpose_grid(Grid<Format, other>{from}, to);
  } else {
    copy_grid(Grid<Format, wanted>{from}, to);
  }
}

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
