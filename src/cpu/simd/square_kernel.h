// The micro-kernel for an instruction that multiplies 2 x 2 squares of words, in vectors of four.
//
// Step::multiply_add_square(a, b, sums) takes two words of each of two rows and of two lines, and
// adds to their four sums, row by row. That is twice the work of a dot product. Operands keep their
// usual layouts: one shuffle makes a square of them, and a whole column or row of squares uses it.
#pragma once

#include "cpu/simd/tile_kernels.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

template <class Step>
concept MultipliesSquares = requires {
  &Step::multiply_add_square;
};

// An odd last row is paired with itself.
template <class Step, int rows, int vectors>
class Squares {
 public:
  using Sum = typename Step::Sum;
  using Vector = typename Step::Vector;

  HWY_INLINE Squares() {
    TW_UNROLL
    for (int pair = 0; pair < pairs; ++pair) {
      TW_UNROLL
      for (int index = 0; index < 2 * vectors; ++index) {
        sums_[pair][index] = hn::Zero(Tag<Sum>());
      }
    }
  }

  // Takes two words of each operand.
  HWY_INLINE void multiply_add(ConstWords a, ConstWords b) {
    const Tag<Sum> tag;
    std::array<Vector, pairs> of_a;
    TW_UNROLL
    for (int pair = 0; pair < pairs; ++pair) {
      of_a[pair] =
          hn::Combine(tag, load_words<Sum, 2>(a.from(smaller(2 * pair + 1, rows - 1), 0).data),
                      load_words<Sum, 2>(a.from(2 * pair, 0).data));
    }
    TW_UNROLL
    for (int index = 0; index < vectors; ++index) {
      const Vector first = load_words<Sum>(b.from(0, index * lanes).data);
      const Vector second = load_words<Sum>(b.from(1, index * lanes).data);
      add_column(2 * index, of_a, hn::InterleaveLower(tag, first, second));
      add_column(2 * index + 1, of_a, hn::InterleaveUpper(tag, first, second));
    }
  }

  HWY_INLINE void move_to(Accumulators<Step, rows, vectors>& tile) const {
    const Tag<Sum> tag;
    TW_UNROLL
    for (int row = 0; row < rows; ++row) {
      TW_UNROLL
      for (int index = 0; index < vectors; ++index) {
        const Vector left = sums_[row / 2][2 * index];
        const Vector right = sums_[row / 2][2 * index + 1];
        tile.set(row, index,
                 row % 2 == 0 ? hn::ConcatLowerLower(tag, right, left)
                              : hn::ConcatUpperUpper(tag, right, left));
      }
    }
  }

 private:
  static constexpr int pairs = (rows + 1) / 2;

  HWY_INLINE void add_column(int column, const std::array<Vector, pairs>& a, Vector b) {
    TW_UNROLL
    for (int pair = 0; pair < pairs; ++pair) {
      sums_[pair][column] = Step::multiply_add_square(a[pair], b, sums_[pair][column]);
    }
  }

  std::array<std::array<Vector, 2 * vectors>, pairs> sums_;
};

template <class Step, int rows, int vectors, int words_per_step>
void multiply_squares(const Tile& tile, Prefetcher& ahead) {
  static_assert(!Step::is_biased);
  Prefetcher prefetcher = ahead;
  for (int64_t row = 0; row < tile.count * rows; row += rows) {
    Squares<Step, rows, vectors> squares;
    for_each_step<words_per_step>(tile, row, prefetcher, [&](ConstWords& a, ConstWords& b) TW_STEP {
      TW_UNROLL
      for (int word = 0; word < words_per_step; word += 2, a = a.from(0, 2), b = b.from(2, 0)) {
        squares.multiply_add(a, b);
      }
    });
    Accumulators<Step, rows, vectors> sums(nullptr, row);
    squares.move_to(sums);
    finish_tile<words_per_step>(tile, row, sums);
  }
  ahead.catch_up(prefetcher);
}

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
