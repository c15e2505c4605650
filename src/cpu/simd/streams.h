// Micro-kernels for a few queries against keys and values in the caller's memory.
//
// Matmul's are too slow for memory here: its dot products are long, so it can afford to sum each
// one's lanes on its own, and its prefetcher costs more for each cache line than these loops do.
#pragma once

#include "cpu/simd/tile_kernels.h"

#include "cpu/attention/streamed.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

// Steps once for each cache line that a row of vectors of this many bytes covers.
template <int bytes>
HWY_INLINE void fetch_for_vector(int index, Lookahead& ahead) {
  if (index * bytes % cache_line == 0) {
    ahead.step();
  }
}

// Lane i is the sum of the lanes of vector i.
HWY_INLINE Vec<float> sum_each(std::array<Vec<float>, lanes>& vectors) {
  const Tag<float> tag;
  TW_UNROLL
  for (int count = lanes / 2; count > 0; count /= 2) {
    TW_UNROLL
    for (int index = 0; index < count; ++index) {
      const Vec<float> low = vectors[2 * index];
      const Vec<float> high = vectors[2 * index + 1];
      vectors[index] = hn::Add(hn::ConcatEven(tag, high, low), hn::ConcatOdd(tag, high, low));
    }
  }
  return vectors[0];
}

// As many dot products of rows and keys as a vector has lanes, each spread over a vector.
template <class Format, class Step, int rows>
class ScoreTile {
 public:
  using Element = typename Format::Element;
  static constexpr int keys = lanes / std::bit_ceil(unsigned{rows});

  HWY_INLINE ScoreTile() {
    TW_UNROLL
    for (int index = 0; index < lanes; ++index) {
      sums_[index] = hn::Zero(Tag<float>());
    }
  }

  // Takes a vector of words from `word` on. Keys from `count` on repeat the last one.
  HWY_INLINE void multiply_add(const Stream& stream, const Element* line, int64_t count,
                               int64_t word, int64_t depth, Lookahead& ahead) {
    std::array<Vec<float>, rows> queries;
    TW_UNROLL
    for (int row = 0; row < rows; ++row) {
      queries[row] = load_words<float>(stream.rows.from(row, word).data);
    }
    line += word * Format::group;
    TW_UNROLL
    for (int key = 0; key < keys; ++key) {
      fetch_for_vector<lanes * Format::group * sizeof(Element)>(key, ahead);
      const auto words = hn::BitCast(Tag<float>(), Format::load_along(line, 1, depth));
      TW_UNROLL
      for (int row = 0; row < rows; ++row) {
        sums_[row * keys + key] = Step::multiply_add(queries[row], words, sums_[row * keys + key]);
      }
      line += key + 1 < count ? stream.piece.line_stride : 0;
    }
  }

  HWY_INLINE void store(Words to) {
    std::array<float, lanes> scores;
    hn::StoreU(sum_each(sums_), Tag<float>(), scores.data());
    TW_UNROLL
    for (int row = 0; row < rows; ++row) {
      std::memcpy(to.from(row, 0).data, &scores[row * keys], keys * word_bytes);
    }
  }

 private:
  std::array<Vec<float>, lanes> sums_;
};

template <class Format, class Step, int rows>
void stream_keys(const Stream& given, Lookahead& lookahead) {
  using Tile = ScoreTile<Format, Step, rows>;
  constexpr int64_t step = int64_t{lanes} * Format::group;
  const Stream stream = given;  // locals, which the stores cannot be taken to change
  Lookahead ahead = lookahead;
  const auto* line = reinterpret_cast<const typename Format::Element*>(stream.piece.data);
  for (int64_t key = 0; key < stream.piece.count; key += Tile::keys) {
    const int64_t count = stream.piece.count - key;
    Tile tile;
    int64_t word = 0;
    int64_t depth = stream.piece.depth;
    for (; count >= Tile::keys && depth >= step; word += lanes, depth -= step) {
      tile.multiply_add(stream, line, Tile::keys, word, step, ahead);
    }
    for (; depth > 0; word += lanes, depth -= step) {
      tile.multiply_add(stream, line, count, word, depth, ahead);
    }
    tile.store(stream.sums.from(0, key));
    line += Tile::keys * stream.piece.line_stride;
  }
  lookahead = ahead;
}

// The vectors of columns from `column` on, of which each has `width`.
template <class Format, class Step, int rows, int vectors>
HWY_INLINE void stream_value_columns(const Stream& stream, int64_t column, int64_t width,
                                     Lookahead& ahead) {
  using Element = typename Format::Element;
  constexpr int group = Format::group;
  const int64_t stride = stream.piece.line_stride;
  const Element* line = reinterpret_cast<const Element*>(stream.piece.data) + column;
  Accumulators<Step, rows, vectors> sums(nullptr);
  ConstWords weights = stream.rows;
  const auto add_word = [&](int64_t keys) HWY_ATTR {
    std::array<Vec<float>, vectors> values;
    TW_UNROLL
    for (int index = 0; index < vectors; ++index) {
      const Element* from = line + index * lanes;
      TW_UNROLL
      for (int key = 0; key < group; ++key) {
        fetch_for_vector<lanes * sizeof(Element)>(index * group + key, ahead);
      }
      values[index] = hn::BitCast(Tag<float>(), Format::load_across(from, 1, stride, width, keys));
    }
    sums.multiply_add(weights, values);
  };
  int64_t left = stream.piece.count;
  for (; left >= group; left -= group, line += group * stride, weights = weights.from(0, 1)) {
    add_word(group);
  }
  if (group > 1 && left > 0) {
    add_word(1);
  }
  const Words to = stream.sums.from(0, column);
  sums.store({.a = {}, .b = {}, .earlier = to, .sums = to});
}

template <class Format, class Step, int rows, int vectors>
HWY_FLATTEN void stream_values(const Stream& given, Lookahead& lookahead) {
  Lookahead ahead = lookahead;
  const Stream stream = given;
  int64_t column = 0;
  for (; column + vectors * lanes <= stream.piece.depth; column += vectors * lanes) {
    stream_value_columns<Format, Step, rows, vectors>(stream, column, lanes, ahead);
  }
  for (; column < stream.piece.depth; column += lanes) {
    stream_value_columns<Format, Step, rows, 1>(stream, column, stream.piece.depth - column, ahead);
  }
  lookahead = ahead;
}

template <class Format, class Step, int vectors>
inline constexpr StreamKernels stream_kernels = {
    {stream_keys<Format, Step, 1>, stream_keys<Format, Step, 2>, stream_keys<Format, Step, 3>,
     stream_keys<Format, Step, 4>},
    {stream_values<Format, Step, 1, vectors>, stream_values<Format, Step, 2, vectors>,
     stream_values<Format, Step, 3, vectors>, stream_values<Format, Step, 4, vectors>}};

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
