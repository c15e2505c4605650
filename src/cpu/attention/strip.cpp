#include "cpu/attention/strip.h"

#include <bit>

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
          .head = key_head * group_ + head,
          .heads = smaller(heads_, group_ - head),
          .query = query,
          .queries = smaller(queries_, sequence.queries - query)};
}

}  // namespace tw::cpu
