// The pieces that attention is cut into.
//
//   strip   the queries that take each step together, of one head or of several that share keys
//   block   `block_keys` keys, which are packed once for several strips
//   run     neighbouring keys of a block that a strip may see
//
// A strip's scores have a row for each query, in which its runs lie side by side. So keys that a
// window or a block mask hides cost nothing, and every vector runs along the keys.
#pragma once

#include <array>
#include <cstdint>

#include "common/attention_rules.h"

namespace tw::cpu {

inline constexpr int block_keys = 256;

// Runs are made of these many keys: the narrowest block of a mask, and whole vectors on any port.
inline constexpr int granule_keys = 16;
inline constexpr int block_granules = block_keys / granule_keys;

inline constexpr int most_strip_rows = 64;

// A bit for each granule of a block.
using Granules = uint64_t;

struct Strip {
  Sequence sequence;
  int batch = 0;  // the sequence's number
  int key_head = 0;
  int head = 0;
  int heads = 0;
  int query = 0;
  int queries = 0;  // in each of the heads, whose rows follow one another

  [[nodiscard]] int rows() const { return heads * queries; }
};

struct Run {
  int key;
  int keys;    // whole granules, except at the sequence's end
  int column;  // in the scores
};

class Runs {
 public:
  Runs(const Sequence& sequence, int block, Granules granules);

  [[nodiscard]] const Run* begin() const { return runs_.data(); }
  [[nodiscard]] const Run* end() const { return runs_.data() + count_; }
  [[nodiscard]] int columns() const { return columns_; }

 private:
  std::array<Run, block_granules / 2> runs_;
  int count_ = 0;
  int columns_ = 0;
};

// The granules of a block in which a strip may see a key.
Granules seen_granules(const Attention& problem, const Strip& strip, int block);

// The blocks in which some of a range of queries may see a key, numbered without the gap between
// the sink tokens and the window.
class SeenBlocks {
 public:
  SeenBlocks(const Attention& problem, const Sequence& sequence, Range queries);

  [[nodiscard]] int count() const { return count_; }
  [[nodiscard]] int operator[](int index) const { return index < sinks_ ? index : index + gap_; }

 private:
  int count_ = 0;
  int sinks_ = 0;
  int gap_ = 0;
};

// How the queries that share a key head are cut into strips. A strip never spans two rows of a
// block mask. Strips are numbered by query first, so that neighbours see much the same keys.
class StripGrid {
 public:
  // `most_rows` is a power of two up to `most_strip_rows`; `queries` is the most in any sequence.
  StripGrid(const Attention& problem, int queries, int most_rows, bool may_join_heads);

  [[nodiscard]] int rows() const { return heads_ * queries_; }
  [[nodiscard]] int64_t count(int queries) const {
    return int64_t{divide_up(queries, queries_)} * head_strips_;
  }
  [[nodiscard]] Strip at(const Sequence& sequence, int batch, int key_head, int64_t index) const;

 private:
  int group_;
  int queries_;
  int heads_ = 1;
  int head_strips_;
};

}  // namespace tw::cpu
