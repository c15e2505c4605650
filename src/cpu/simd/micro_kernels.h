// The innermost loops, written once over a port's multiply-add instruction.
#pragma once

#include "cpu/simd/pack.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

// The types of an instruction that multiplies words lane by lane, and adds all the products of a
// word to one sum. A port derives from this and adds `multiply_add(a, b, sums)`.
template <class BLane, class SumType>
struct Step {
  using LaneOfB = BLane;
  using LaneOfA = std::conditional_t<same_type<BLane, uint8_t>, int8_t, BLane>;
  using Sum = SumType;
  using Vector = Vec<Sum>;  // operands travel as this type too
  static constexpr bool is_biased = !same_type<LaneOfA, LaneOfB>;
};

struct F32Step : Step<float, float> {
  static HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sums) {
    return hn::MulAdd(a, b, sums);
  }
};

inline constexpr int64_t vector_bytes = lanes * word_bytes;

template <class T>
HWY_INLINE T read_word(const std::byte* from) {
  T word;
  std::memcpy(&word, from, sizeof(word));
  return word;
}

// A tile of sums in registers, which grows by the outer product of a word of each operand.
template <class Step, int rows, int vectors>
class Accumulators {
 public:
  using Sum = typename Step::Sum;
  using Vector = typename Step::Vector;

  HWY_INLINE explicit Accumulators(const int32_t* offsets) {
    TW_UNROLL
    for (int row = 0; row < rows; ++row) {
      const Sum start = Step::is_biased && offsets != nullptr ? offsets[row] : 0;
      TW_UNROLL
      for (int index = 0; index < vectors; ++index) {
        sums_[row][index] = hn::Set(Tag<Sum>(), start);
      }
    }
  }

  HWY_INLINE void multiply_add(ConstWords a, const std::byte* b) {
    std::array<Vector, vectors> lines;
    TW_UNROLL
    for (int index = 0; index < vectors; ++index) {
      lines[index] = load_words<Sum>(b + index * vector_bytes);
    }
    TW_UNROLL
    for (int row = 0; row < rows; ++row) {
      const Vector word = hn::Set(Tag<Sum>(), read_word<Sum>(a.from(row, 0).data));
      TW_UNROLL
      for (int index = 0; index < vectors; ++index) {
        sums_[row][index] = Step::multiply_add(word, lines[index], sums_[row][index]);
      }
    }
  }

  HWY_INLINE void add(ConstWords from) {
    TW_UNROLL
    for (int row = 0; row < rows; ++row) {
      TW_UNROLL
      for (int64_t index = 0; index < vectors; ++index) {
        const Vector earlier = load_words<Sum>(from.from(row, index * lanes).data);
        sums_[row][index] = hn::Add(sums_[row][index], earlier);
      }
    }
  }

  HWY_INLINE void store(Words to) const {
    TW_UNROLL
    for (int row = 0; row < rows; ++row) {
      TW_UNROLL
      for (int64_t index = 0; index < vectors; ++index) {
        store_words(sums_[row][index], to.from(row, index * lanes).data);
      }
    }
  }

 private:
  std::array<std::array<Vector, vectors>, rows> sums_;
};

// Earlier sums are added last, so that rounding errors grow only within one call.
template <class Step, int rows, int vectors>
void multiply(const Tile& tile, Prefetcher& ahead) {
  Accumulators<Step, rows, vectors> sums(tile.offsets);
  Prefetcher prefetcher = ahead;
  for (int64_t word = 0; word < tile.words; ++word) {
    prefetcher.step();
    sums.multiply_add(tile.a.from(0, word), tile.b.from(word, 0).data);
  }
  ahead = prefetcher;
  if (tile.earlier.data != nullptr) {
    sums.add(tile.earlier);
  }
  sums.store(tile.sums);
}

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

  // Takes a vector of words from `word` on, where the lines have `depth` elements left.
  HWY_INLINE void multiply_add(ConstWords a, int64_t word, int64_t depth) {
    std::array<Vector, lines> b;
    TW_UNROLL
    for (int line = 0; line < lines; ++line) {
      const auto words = Format::load_along(b_[line] + word * Format::group, 1, depth);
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
void dot(const Tile& tile, const Lines& b, Prefetcher& ahead) {
  constexpr int64_t step = int64_t{lanes} * Format::group;
  DotProducts<Format, Step, rows, lines> sums(b);
  Prefetcher prefetcher = ahead;
  int64_t word = 0;
  int64_t depth = b.depth;
  for (; depth >= step; word += lanes, depth -= step) {
    prefetcher.step();
    sums.multiply_add(tile.a, word, step);
  }
  ahead = prefetcher;
  if (depth > 0) {
    sums.multiply_add(tile.a, word, depth);
  }
  sums.store(tile);
}

// What a row gains from B's bias is its product with a B of zeros.
template <class Step>
void find_offsets(ConstWords a, int64_t rows, int64_t words, int32_t* offsets) {
  using Signed = Format<int8_t, int8_t>;
  const Tag<int32_t> tag;
  const auto bias = hn::BitCast(tag, Format<int8_t, uint8_t>::biased(hn::Zero(Tag<Word>())));
  for (int64_t row = 0; row < rows; ++row) {
    auto gain = hn::Zero(tag);
    for (int64_t word = 0; word < words; word += lanes) {
      const auto* from = reinterpret_cast<const int8_t*>(a.from(row, word).data);
      const auto elements = Signed::load_along(from, 1, (words - word) * Signed::group);
      gain = Step::multiply_add(hn::BitCast(tag, elements), bias, gain);
    }
    offsets[row] = -hn::GetLane(hn::SumOfLanes(tag, gain));
  }
}

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
