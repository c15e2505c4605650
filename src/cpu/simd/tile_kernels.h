// The micro-kernels that multiply rows by a panel.
#pragma once

#include "cpu/simd/step.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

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

  HWY_INLINE explicit Accumulators(const int32_t* offsets, int64_t first_row = 0)
      : first_row_(first_row) {
    TW_UNROLL
    for (int row = 0; row < rows; ++row) {
      const Sum start = Step::is_biased && offsets != nullptr ? offsets[first_row + row] : 0;
      TW_UNROLL
      for (int index = 0; index < vectors; ++index) {
        sums_[row][index] = hn::Set(Tag<Sum>(), start);
      }
    }
  }

  HWY_INLINE void multiply_add(ConstWords a, const std::array<Vector, vectors>& lines) {
    TW_UNROLL
    for (int row = 0; row < rows; ++row) {
      const auto word = Step::spread(read_word<Sum>(a.from(row, 0).data));
      TW_UNROLL
      for (int index = 0; index < vectors; ++index) {
        sums_[row][index] = Step::multiply_add(word, lines[index], sums_[row][index]);
      }
    }
  }

  HWY_INLINE void set(int row, int index, Vector sums) { sums_[row][index] = sums; }

  // Adds neighbouring lanes of `pairs` to the lower half of a row's sums.
  HWY_INLINE void add_pairs(int row, Vector pairs) {
    const Tag<Sum> tag;
    const Vector folded =
        hn::Add(hn::ConcatEven(tag, pairs, pairs), hn::ConcatOdd(tag, pairs, pairs));
    sums_[row][0] = hn::Add(sums_[row][0], folded);
  }

  // Earlier sums are added last, so that rounding errors grow only within one call.
  HWY_INLINE void store(const Tile& tile) {
    if (tile.earlier.data != nullptr) {
      add(tile.earlier.from(first_row_, 0));
    }
    const Words to = tile.sums.from(first_row_, 0);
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

  int64_t first_row_;
  std::array<std::array<Vector, vectors>, rows> sums_;
};

template <class Step, int rows, int vectors>
HWY_INLINE void multiply_word(Accumulators<Step, rows, vectors>& sums, ConstWords& a,
                              ConstWords& b) {
  std::array<typename Step::Vector, vectors> lines;
  TW_UNROLL
  for (int64_t index = 0; index < vectors; ++index) {
    lines[index] = load_words<typename Step::Sum>(b.from(0, index * lanes).data);
  }
  sums.multiply_add(a, lines);
  a = a.from(0, 1);
  b = b.from(1, 0);
}

// Calls step(a, b) for each whole step along K, of the tile that begins at `row`. It moves both on.
template <int words_per_step, class Visit>
HWY_INLINE void for_each_step(const Tile& tile, int64_t row, Prefetcher& prefetcher, Visit step) {
  for (int64_t run = 0; run < tile.runs; ++run) {
    ConstWords a = {tile.a.from(row, 0).data + run * tile.run_step, tile.a.stride};
    ConstWords b = tile.b.from(run * tile.words, 0);
    for (int64_t left = tile.words; left >= words_per_step; left -= words_per_step) {
      prefetcher.step();
      step(a, b);
    }
  }
}

// Adds the words that those steps leave, and stores the sums.
template <int words_per_step, class Sums>
HWY_INLINE void finish_tile(const Tile& tile, int64_t row, Sums& sums) {
  const int64_t whole = tile.words & -words_per_step;
  for (int64_t run = 0; whole < tile.words && run < tile.runs; ++run) {
    ConstWords a = {tile.a.from(row, whole).data + run * tile.run_step, tile.a.stride};
    ConstWords b = tile.b.from(run * tile.words + whole, 0);
#pragma GCC unroll 1
    for (int64_t word = whole; word < tile.words; ++word) {
      multiply_word(sums, a, b);
    }
  }
  sums.store(tile);
}

template <class Step, int rows, int vectors, int words_per_step>
void multiply(const Tile& tile, Prefetcher& ahead) {
  Prefetcher prefetcher = ahead;
  for (int64_t row = 0; row < tile.count * rows; row += rows) {
    Accumulators<Step, rows, vectors> sums(tile.offsets, row);
    for_each_step<words_per_step>(tile, row, prefetcher, [&](ConstWords& a, ConstWords& b) TW_STEP {
      TW_UNROLL
      for (int word = 0; word < words_per_step; ++word) {
        multiply_word(sums, a, b);
      }
    });
    finish_tile<words_per_step>(tile, row, sums);
  }
  ahead.catch_up(prefetcher);
}

// A panel of half a vector would leave half the lanes idle. So each line gets two lanes, for its
// even and its odd words, and A is broadcast two words at a time.
template <class Step, int rows, int words_per_step>
void multiply_half(const Tile& tile, Prefetcher& ahead) {
  using Sum = typename Step::Sum;
  const Tag<Sum> tag;
  const auto lane = hn::Iota(Tag<int32_t>(), 0);
  const auto half =
      hn::Mul(hn::And(lane, hn::Set(Tag<int32_t>(), 1)), hn::Set(Tag<int32_t>(), lanes / 2));
  const auto zip_halves = hn::IndicesFromVec(tag, hn::Add(hn::ShiftRight<1>(lane), half));
  Prefetcher prefetcher = ahead;
  for (int64_t first = 0; first < tile.count * rows; first += rows) {
    std::array<typename Step::Vector, rows> pairs;
    TW_UNROLL
    for (int row = 0; row < rows; ++row) {
      pairs[row] = hn::Zero(tag);
    }
    const auto step = [&](ConstWords& a, ConstWords& b) TW_STEP {
      TW_UNROLL
      for (int word = 0; word < words_per_step; word += 2, a = a.from(0, 2), b = b.from(2, 0)) {
        const auto lines = hn::TableLookupLanes(load_words<Sum>(b.data), zip_halves);
        TW_UNROLL
        for (int row = 0; row < rows; ++row) {
          const auto two =
              hn::Set(Tag<uint64_t, lanes / 2>(), read_word<uint64_t>(a.from(row, 0).data));
          pairs[row] = Step::multiply_add(hn::BitCast(tag, two), lines, pairs[row]);
        }
      }
    };
    for_each_step<words_per_step>(tile, first, prefetcher, step);
    Accumulators<Step, rows, 1> sums(tile.offsets, first);
    TW_UNROLL
    for (int row = 0; row < rows; ++row) {
      sums.add_pairs(row, pairs[row]);
    }
    finish_tile<words_per_step>(tile, first, sums);
  }
  ahead.catch_up(prefetcher);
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

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
