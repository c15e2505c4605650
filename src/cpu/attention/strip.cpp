#include "cpu/attention/strip.h"

#include <bit>
#include <cstring>
#include <limits>

namespace tw::cpu {
namespace {

// The granules of a block that hold any of these keys.
Granules granules_of(Range keys, int block) {
  const int begin = larger(keys.begin - block * block_keys, 0);
  const int end = smaller(keys.end - block * block_keys, block_keys);
  if (begin >= end) {
    return 0;
  }
  return (Granules{1} << divide_up(end, granule_keys)) - (Granules{1} << begin / granule_keys);
}

// From the first query's window to the last one's.
Range joint_window(const Attention& problem, const Sequence& sequence, Range queries) {
  return {sequence.window(problem, queries.begin).begin,
          larger(sequence.window(problem, queries.end - 1).end, 0)};
}

Granules kept_granules(const Attention& problem, const Strip& strip, int block) {
  const Matrix& mask = problem.block_mask;
  const auto* row = static_cast<const uint8_t*>(mask.data) +
                    mask.offset(strip.batch, strip.head, strip.query >> problem.block_row_bits, 0);
  const int width = 1 << problem.block_column_bits;
  const int end = smaller((block + 1) * block_keys, strip.sequence.keys);
  Granules kept = 0;
  for (int key = block * block_keys; key < end; key += width) {
    if (row[(key >> problem.block_column_bits) * mask.column_stride] != 0) {
      kept |= granules_of({key, key + width}, block);
    }
  }
  return kept;
}

// Whether a granule of a mask has the same bits throughout, compared eight bytes at a time.
template <class Bits>
bool holds_only(const Bits* granule, Bits value) {
  const uint64_t repeated = value * (~uint64_t{0} / std::numeric_limits<Bits>::max());
  std::array<uint64_t, granule_keys * sizeof(Bits) / sizeof(uint64_t)> chunks;
  std::memcpy(chunks.data(), granule, sizeof(chunks));
  uint64_t differences = 0;
  for (const uint64_t chunk : chunks) {
    differences |= chunk ^ repeated;
  }
  return differences == 0;
}

// Those of the candidates in which the strip's mask has any bits but `hidden`. Most masks that hide
// no whole granule show that in their first row.
template <class Bits>
Granules unmasked_granules(const Attention& problem, const Strip& strip, int block,
                           Granules candidates, Bits hidden) {
  const Matrix& mask = problem.mask;
  const int heads = mask.inner_stride == 0 ? 1 : strip.heads;
  const int queries = mask.row_stride == 0 ? 1 : strip.queries;
  const int first = block * block_keys;
  const int whole = (strip.sequence.keys - first) / granule_keys * granule_keys;
  Granules unseen = candidates & granules_of({first, first + whole}, block);
  for (int head = strip.head; head < strip.head + heads; ++head) {
    for (int query = strip.query; query < strip.query + queries && unseen != 0; ++query) {
      const Bits* row =
          static_cast<const Bits*>(mask.data) + mask.offset(strip.batch, head, query, first);
      for (Granules left = unseen; left != 0; left &= left - 1) {
        const int granule = std::countr_zero(left);
        if (!holds_only(row + granule * granule_keys, hidden)) {
          unseen &= ~(Granules{1} << granule);
        }
      }
    }
  }
  return candidates & ~unseen;
}

// False hides a key, and so does -infinity.
Granules unmasked_granules(const Attention& problem, const Strip& strip, int block,
                           Granules candidates) {
  switch (problem.mask.dtype) {
    case DType::f32:
      return unmasked_granules<uint32_t>(problem, strip, block, candidates, 0xff800000U);
    case DType::f16:
      return unmasked_granules<uint16_t>(problem, strip, block, candidates, 0xfc00U);
    case DType::bf16:
      return unmasked_granules<uint16_t>(problem, strip, block, candidates, 0xff80U);
    default:
      return unmasked_granules<uint8_t>(problem, strip, block, candidates, 0);
  }
}

}  // namespace

Runs::Runs(const Sequence& sequence, int block, Granules granules) {
  while (granules != 0) {
    const int first = std::countr_zero(granules);
    const int length = std::countr_one(granules >> first);
    const int key = block * block_keys + first * granule_keys;
    const int keys = smaller(length * granule_keys, sequence.keys - key);
    runs_[count_++] = {key, keys, columns_};
    columns_ += keys;
    granules &= ~Granules{0} << (first + length);
  }
}

Granules seen_granules(const Attention& problem, const Strip& strip, int block) {
  const Range window =
      joint_window(problem, strip.sequence, {strip.query, strip.query + strip.queries});
  Granules seen = granules_of(window, block) |
                  granules_of({0, smaller(problem.sink_tokens, window.end)}, block);
  if (seen != 0 && problem.block_mask.data != nullptr) {
    seen &= kept_granules(problem, strip, block);
  }
  if (seen != 0 && problem.mask.data != nullptr && problem.mask.column_stride == 1) {
    seen = unmasked_granules(problem, strip, block, seen);
  }
  return seen;
}

SeenBlocks::SeenBlocks(const Attention& problem, const Sequence& sequence, Range queries) {
  const Range window = joint_window(problem, sequence, queries);
  const int end = divide_up(window.end, block_keys);
  sinks_ = divide_up(smaller(problem.sink_tokens, window.end), block_keys);
  gap_ = larger(smaller(window.begin / block_keys, end) - sinks_, 0);
  count_ = end - gap_;
}

StripGrid::StripGrid(const Attention& problem, int queries, int most_rows, bool may_join_heads)
    : group_(problem.heads / problem.key_heads), queries_(smaller(larger(queries, 1), most_rows)) {
  if (problem.block_mask.data != nullptr) {
    queries_ = smaller(queries_, 1 << problem.block_row_bits);
  }
  if (may_join_heads && problem.block_mask.inner_stride == 0) {
    heads_ = smaller(group_, most_rows / queries_);
  }
  head_strips_ = divide_up(group_, heads_);
}

Strip StripGrid::at(const Sequence& sequence, int batch, int key_head, int64_t index) const {
  const auto head = static_cast<int>(index % head_strips_) * heads_;
  const auto query = static_cast<int>(index / head_strips_) * queries_;
  return {.sequence = sequence,
          .batch = batch,
          .key_head = key_head,
          .head = key_head * group_ + head,
          .heads = smaller(heads_, group_ - head),
          .query = query,
          .queries = smaller(queries_, sequence.queries - query)};
}

}  // namespace tw::cpu
