// The micro-kernel that multiplies rows by lines that are contiguous along K.
#pragma once

#include "cpu/simd/step.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

// A tile of dot products in registers, each spread over the lanes of a vector.
template <class Format, class Step, int rows, int lines>
class DotProducts {
 public:
  using Element = typename Format::Element;
  using Sum = typename Step::Sum;
  using Vector = typename Step::Vector;

  // Lines that `b` lacks repeat its last one.
  HWY_INLINE explicit DotProducts(const Lines& b) {
    TW_UNROLL
    for (int64_t line = 0; line < lines; ++line) {
      b_[line] =
          reinterpret_cast<const Element*>(b.data) + smaller(line, b.count - 1) * b.line_stride;
      TW_UNROLL
      for (int row = 0; row < rows; ++row) {
        sums_[row][line] = hn::Zero(Tag<Sum>());
      }
    }
  }

  // Takes a vector of words from `word` on, where the lines have `depth` elements left. It
  // prefetches what lies `ahead` bytes past each: a Prefetcher would cost more than the products.
  HWY_INLINE void multiply_add(ConstWords a, int64_t word, int64_t depth, int64_t ahead) {
    std::array<Vector, lines> b;
    TW_UNROLL
    for (int line = 0; line < lines; ++line) {
      const Element* from = b_[line] + word * Format::group;
      prefetch_line(reinterpret_cast<const void*>(reinterpret_cast<intptr_t>(from) + ahead));
      const auto words = Format::load_along(from, 1, depth);
      b[line] = hn::BitCast(Tag<Sum>(), words);
    }
    TW_UNROLL
    for (int row = 0; row < rows; ++row) {
      const Vector words = load_words<Sum>(a.from(row, word).data);
      TW_UNROLL
      for (int line = 0; line < lines; ++line) {
        sums_[row][line] = Step::multiply_add(words, b[line], sums_[row][line]);
      }
    }
  }

  HWY_INLINE void store(const Tile& tile) const {
    const Tag<Sum> tag;
    const Tag<Sum, 1> one;
    TW_UNROLL
    for (int row = 0; row < rows; ++row) {
      const auto start = hn::Set(one, Step::is_biased ? tile.offsets[row] : 0);
      TW_UNROLL
      for (int line = 0; line < lines; ++line) {
        auto sum = hn::Add(start, hn::Set(one, hn::GetLane(hn::SumOfLanes(tag, sums_[row][line]))));
        if (tile.earlier.data != nullptr) {
          sum = hn::Add(sum, load_words<Sum, 1>(tile.earlier.from(row, line).data));
        }
        store_words(sum, tile.sums.from(row, line).data);
      }
    }
  }

 private:
  std::array<const Element*, lines> b_;
  std::array<std::array<Vector, lines>, rows> sums_;
};

template <class Format, class Step, int rows, int lines>
void dot(const Tile& tile, const Lines& b, int64_t ahead) {
  constexpr int64_t step = int64_t{lanes} * Format::group;
  DotProducts<Format, Step, rows, lines> sums(b);
  int64_t word = 0;
  int64_t depth = b.depth;
  for (; depth >= step; word += lanes, depth -= step) {
    sums.multiply_add(tile.a, word, step, ahead);
  }
  if (depth > 0) {
    sums.multiply_add(tile.a, word, depth, ahead);
  }
  sums.store(tile);
}

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
