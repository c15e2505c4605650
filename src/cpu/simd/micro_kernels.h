// The innermost loops, written once over a port's multiply-add instruction.
#pragma once

#include "cpu/simd/epilogue.h"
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
  using Rounding = PortableRounding;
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

  HWY_INLINE void multiply_add(ConstWords a, const std::array<Vector, vectors>& lines) {
    TW_UNROLL
    for (int row = 0; row < rows; ++row) {
      const Vector word = hn::Set(Tag<Sum>(), read_word<Sum>(a.from(row, 0).data));
      TW_UNROLL
      for (int index = 0; index < vectors; ++index) {
        sums_[row][index] = Step::multiply_add(word, lines[index], sums_[row][index]);
      }
    }
  }

  // Earlier sums are added last, so that rounding errors grow only within one call.
  HWY_INLINE void store(const Tile& tile) {
    if (tile.earlier.data != nullptr) {
      add(tile.earlier);
    }
    const Words to = tile.sums;
    TW_UNROLL
    for (int row = 0; row < rows; ++row) {
      TW_UNROLL
      for (int64_t index = 0; index < vectors; ++index) {
        store_words(sums_[row][index], to.from(row, index * lanes).data);
      }
    }
  }

 private:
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

  std::array<std::array<Vector, vectors>, rows> sums_;
};

template <class Step, int rows, int vectors>
void multiply(const Tile& tile, Prefetcher& ahead) {
  Accumulators<Step, rows, vectors> sums(tile.offsets);
  Prefetcher prefetcher = ahead;
  ConstWords a = tile.a;
  ConstWords b = tile.b;
  for (int64_t left = tile.words; left > 0; --left, a = a.from(0, 1), b = b.from(1, 0)) {
    prefetcher.step();
    std::array<typename Step::Vector, vectors> lines;
    TW_UNROLL
    for (int64_t index = 0; index < vectors; ++index) {
      lines[index] = load_words<typename Step::Sum>(b.from(0, index * lanes).data);
    }
    sums.multiply_add(a, lines);
  }
  ahead.catch_up(prefetcher);
  sums.store(tile);
}

// Packing on its own would leave both the multipliers and the prefetcher idle.
template <class Format, class Step, int rows, int vectors>
void multiply_and_pack(const Tile& tile, std::byte* panel, Prefetcher& ahead) {
  Accumulators<Step, rows, vectors> sums(tile.offsets);
  Prefetcher prefetcher = ahead;
  ConstWords a = tile.a;
  const auto* from = reinterpret_cast<const typename Format::Element*>(tile.b.data);
  const int64_t stride = tile.b.stride / int64_t{sizeof(*from)};
  for (int64_t left = tile.words; left > 0; --left, a = a.from(0, 1)) {
    prefetcher.step();
    std::array<typename Step::Vector, vectors> lines;
    TW_UNROLL
    for (int64_t index = 0; index < vectors; ++index, panel += vector_bytes) {
      const auto words = Format::load_across(from + index * lanes, 1, stride, lanes, Format::group);
      store_words(words, panel);
      lines[index] = hn::BitCast(Tag<typename Step::Sum>(), words);
    }
    sums.multiply_add(a, lines);
    from += stride * Format::group;
  }
  ahead.catch_up(prefetcher);
  sums.store(tile);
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
  ahead.catch_up(prefetcher);
  if (depth > 0) {
    sums.multiply_add(tile.a, word, depth);
  }
  sums.store(tile);
}

// What a row gains from B's bias is its product with a B of zeros.
template <class Step>
void find_offsets(ConstWords a, int64_t rows, int64_t words, int32_t* offsets) {
  using Signed = Format<int8_t, int8_t>;
  constexpr int64_t ways = 4;  // sums side by side, to hide the instruction's latency
  const Tag<int32_t> tag;
  const auto bias = hn::BitCast(tag, Format<int8_t, uint8_t>::biased(hn::Zero(Tag<Word>())));
  for (int64_t row = 0; row < rows; ++row) {
    std::array<Vec<int32_t>, ways> gains = {hn::Zero(tag), hn::Zero(tag), hn::Zero(tag),
                                            hn::Zero(tag)};
    int64_t word = 0;
    for (; word + ways * lanes <= words; word += ways * lanes) {
      TW_UNROLL
      for (int64_t way = 0; way < ways; ++way) {
        const auto elements = load_words<int32_t>(a.from(row, word + way * lanes).data);
        gains[way] = Step::multiply_add(elements, bias, gains[way]);
      }
    }
    auto gain = hn::Add(hn::Add(gains[0], gains[1]), hn::Add(gains[2], gains[3]));
    for (; word < words; word += lanes) {
      const auto* from = reinterpret_cast<const int8_t*>(a.from(row, word).data);
      const auto elements = Signed::load_along(from, 1, (words - word) * Signed::group);
      gain = Step::multiply_add(hn::BitCast(tag, elements), bias, gain);
    }
    offsets[row] = -hn::GetLane(hn::SumOfLanes(tag, gain));
  }
}

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
