// The micro-kernels that multiply rounded activations by quantised weights.
//
// Levels are multiplied as integers, and each group's sum is scaled into f32. One row decodes the
// packed blocks in registers, as they arrive from memory. More rows share one unpacking, after
// which all types look nearly alike. Both do the same arithmetic, and give the same bits.
#pragma once

#include "cpu/simd/packed_blocks.h"

#include "cpu/linear/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

// One group of a span of x, as it meets weights with or without offsets.
template <int size, bool has_offsets>
struct GroupOfX {
  static constexpr int words = size / word_bytes;
  const RoundedSpan& span;
  int group;

  [[nodiscard]] HWY_INLINE Ints start() const {
    return hn::Set(Tag<int32_t>(), has_offsets ? 0 : bit_cast<int32_t>(span.corrections[group]));
  }
  [[nodiscard]] HWY_INLINE Ints levels(int word) const {
    return hn::Set(Tag<int32_t>(), span.levels[group * words + word]);
  }

  [[nodiscard]] HWY_INLINE Vec<float> add_products(Ints products, Vec<float> scales,
                                                   Vec<float> sums) const {
    const Tag<float> tag;
    return hn::MulAdd(hn::ConvertTo(tag, products), hn::Mul(scales, hn::Set(tag, span.scale)),
                      sums);
  }
  [[nodiscard]] HWY_INLINE Vec<float> add_offsets(Vec<float> offsets, Vec<float> sums) const {
    return hn::MulAdd(offsets, hn::Set(Tag<float>(), bit_cast<float>(span.corrections[group])),
                      sums);
  }
};

// Asks for one span's share of the memory that lies some way past `block`.
template <class Block>
HWY_INLINE void prefetch_span(const PackedBlock<Block>& block, int span) {
  constexpr int64_t distance = 4096;
  constexpr int64_t share = sizeof(block) / PackedBlock<Block>::spans;
  const intptr_t from = reinterpret_cast<intptr_t>(&block) + distance + span * share;
#pragma GCC unroll 64
  for (int64_t byte = 0; byte < share; byte += cache_line) {
    __builtin_prefetch(reinterpret_cast<const void*>(from + byte));
  }
}

template <class Block, class Step>
HWY_INLINE Vec<float> add_span(const RoundedSpan& span, const SpanReader<Block>& weights,
                               Vec<float> sums) {
  TW_UNROLL
  for (int group = 0; group < span_size / Block::group; ++group) {
    const GroupOfX<Block::group, Block::has_offsets> x = {span, group};
    Ints products = Step::begin(x.start());
    TW_UNROLL
    for (int word = 0; word < x.words; ++word) {
      products =
          Step::multiply_add(x.levels(word), weights.levels(group * x.words + word), products);
    }
    sums = x.add_products(Step::end(products, x.start()), weights.scales(group), sums);
    if constexpr (Block::has_offsets) {
      sums = x.add_offsets(weights.offsets(group), sums);
    }
  }
  return sums;
}

template <class Block, class Step>
void stream_blocks(const RoundedSpan* HWY_RESTRICT x, const std::byte* HWY_RESTRICT blocks,
                   int64_t count, StripSums& HWY_RESTRICT sums) {
  const Tag<float> tag;
  for (const auto& block : std::span(reinterpret_cast<const PackedBlock<Block>*>(blocks), count)) {
#pragma GCC unroll 1
    for (int span = 0; span < block.spans; ++span, ++x) {
      prefetch_span(block, span);
#pragma GCC unroll 1
      for (int column = 0; column < strip_columns; column += lanes) {
        const auto earlier = hn::LoadU(tag, &sums[column]);
        hn::StoreU(add_span<Block, Step>(*x, {block, span, column}, earlier), tag, &sums[column]);
      }
    }
  }
}

template <class Block>
void unpack_blocks(const std::byte* HWY_RESTRICT blocks, int64_t count,
                   std::byte* HWY_RESTRICT groups) {
  constexpr int words = Block::group / word_bytes;
  constexpr int span_groups = span_size / Block::group;
  auto* to = reinterpret_cast<UnpackedGroup<Block::group, Block::has_offsets>*>(groups);
  for (const auto& block : std::span(reinterpret_cast<const PackedBlock<Block>*>(blocks), count)) {
#pragma GCC unroll 1
    for (int span = 0; span < block.spans; ++span, to += span_groups) {
#pragma GCC unroll 1
      for (int column = 0; column < strip_columns; column += lanes) {
        const SpanReader<Block> weights(block, span, column);
        TW_UNROLL
        for (int word = 0; word < span_words; ++word) {
          hn::StoreU(weights.levels(word), Tag<int32_t>(),
                     &to[word / words].levels[word % words][column]);
        }
        TW_UNROLL
        for (int group = 0; group < span_groups; ++group) {
          hn::StoreU(weights.scales(group), Tag<float>(), &to[group].scales[column]);
          if constexpr (Block::has_offsets) {
            hn::StoreU(weights.offsets(group), Tag<float>(), &to[group].offsets.rows[0][column]);
          }
        }
      }
    }
  }
}

// The integer sums of a group take all the registers, so the f32 sums stay in the L1 cache.
template <class Step, int rows, int vectors, int size, bool has_offsets>
class GroupProducts {
 public:
  using Group = UnpackedGroup<size, has_offsets>;

  HWY_INLINE GroupProducts(const std::byte* spans, int64_t stride, int group)
      : spans_(spans), stride_(stride), group_(group) {
    TW_UNROLL
    for (int row = 0; row < rows; ++row) {
      TW_UNROLL
      for (int index = 0; index < vectors; ++index) {
        products_[row][index] = Step::begin(x(row).start());
      }
    }
  }

  HWY_INLINE void multiply_add(const Group& weights, int column, int word) {
    std::array<Ints, vectors> levels;
    TW_UNROLL
    for (int index = 0; index < vectors; ++index) {
      levels[index] = load_columns(weights.levels[word], column + index * lanes);
    }
    TW_UNROLL
    for (int row = 0; row < rows; ++row) {
      const Ints of_x = x(row).levels(word);
      TW_UNROLL
      for (int index = 0; index < vectors; ++index) {
        products_[row][index] = Step::multiply_add(of_x, levels[index], products_[row][index]);
      }
    }
  }

  HWY_INLINE void add_to(StripSums* HWY_RESTRICT sums, const Group& weights, int first) const {
    TW_UNROLL
    for (int row = 0; row < rows; ++row) {
      TW_UNROLL
      for (int index = 0; index < vectors; ++index) {
        const int column = first + index * lanes;
        auto total = x(row).add_products(Step::end(products_[row][index], x(row).start()),
                                         load_columns(weights.scales, column),
                                         load_columns(sums[row], column));
        if constexpr (has_offsets) {
          total = x(row).add_offsets(load_columns(weights.offsets.rows[0], column), total);
        }
        hn::StoreU(total, Tag<float>(), &sums[row][column]);
      }
    }
  }

 private:
  [[nodiscard]] HWY_INLINE GroupOfX<size, has_offsets> x(int row) const {
    return {*reinterpret_cast<const RoundedSpan*>(spans_ + row * stride_), group_};
  }

  const std::byte* spans_;
  int64_t stride_;
  int group_;
  std::array<std::array<Ints, vectors>, rows> products_;
};

template <class Step, int rows, int vectors, int size, bool has_offsets>
void multiply_groups(const QuantisedTile& given, Prefetcher& ahead) {
  using Products = GroupProducts<Step, rows, vectors, size, has_offsets>;
  constexpr int span_groups = span_size / size;
  const QuantisedTile tile = given;  // a local, which the stores cannot be taken to change
  const auto* groups = reinterpret_cast<const typename Products::Group*>(tile.groups);
  Prefetcher prefetcher = ahead;
#pragma GCC unroll 1
  for (int column = 0; column < strip_columns; column += vectors * lanes) {
    for (int64_t group = 0; group < tile.spans * span_groups; ++group) {
      prefetcher.step();
      Products products(tile.x + group / span_groups * sizeof(RoundedSpan), tile.x_stride,
                        group % span_groups);
#pragma GCC unroll 1
      for (int word = 0; word < size / word_bytes; ++word) {
        products.multiply_add(groups[group], column, word);
      }
      products.add_to(tile.sums, groups[group], column);
    }
  }
  ahead.catch_up(prefetcher);
}

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
