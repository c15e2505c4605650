// Where a sequence lies, which keys a query sees, and which weights dropout drops: the same code on
// every back end.
#pragma once

#include "common/attention.h"
#include "common/fault.h"

namespace tw {

struct Range {
  int begin;
  int end;  // empty if it is not past `begin`
};

// One sequence of the batch. Queries and keys count from its own start.
struct Sequence {
  int first_query = 0;  // the row of q
  int queries = 0;
  int first_key = 0;
  int keys = 0;
  int diagonal = 0;           // query i stands at key i + diagonal
  Fault fault = Fault::none;  // if there is one, the sequence is empty

  // A dense sequence in a cache of which `keys` rows are filled.
  static TW_INLINE Sequence cached(const Attention& problem, int keys) {
    return {0, problem.queries, 0, keys, problem.top_left ? 0 : keys - problem.queries};
  }

  static TW_INLINE Sequence dense(const Attention& problem) {
    return cached(problem, problem.keys);
  }

  static TW_INLINE Sequence of(const Attention& problem, int index) {
    Range queries = {0, problem.queries};
    Range keys = {0, problem.keys};
    if (problem.query_starts.exists()) {
      queries = {problem.query_starts.at(index), problem.query_starts.at(index + 1)};
      if (!fits(queries, problem.query_rows, problem.queries)) {
        return {.fault = Fault::query_starts};
      }
    }
    const int query_count = queries.end - queries.begin;
    if (problem.key_starts.exists()) {
      keys = {problem.key_starts.at(index), problem.key_starts.at(index + 1)};
      if (!fits(keys, problem.key_rows, problem.keys)) {
        return {.fault = Fault::key_starts};
      }
    } else if (problem.key_lengths.exists()) {
      keys.end = problem.key_lengths.at(index);
      if (keys.end < (problem.new_k.data == nullptr ? 0 : query_count) || keys.end > problem.keys) {
        return {.fault = Fault::key_lengths};
      }
    }
    const int key_count = keys.end - keys.begin;
    return {queries.begin, query_count, keys.begin, key_count,
            problem.top_left ? 0 : key_count - query_count};
  }

  // The keys in a query's window. Before it, the query sees the sink tokens too. Both ends grow
  // with the query, so a tile's first and last query bound what the whole tile sees.
  [[nodiscard]] TW_INLINE Range window(const Attention& problem, int query) const {
    return {larger(query + diagonal - problem.window_left, 0),
            smaller(query + diagonal + problem.window_right + 1, keys)};
  }

  // The queries that see a key, masks aside.
  [[nodiscard]] TW_INLINE Range viewers(const Attention& problem, int key) const {
    const int left = key < problem.sink_tokens ? unlimited : problem.window_left;
    return {larger(key - diagonal - problem.window_right, 0),
            key < keys ? smaller(key - diagonal + left + 1, queries) : 0};
  }

 private:
  static TW_INLINE bool fits(const Range& range, int rows, int longest) {
    return range.begin >= 0 && range.begin <= range.end && range.end <= rows &&
           range.end - range.begin <= longest;
  }
};

// Where a mask adds a huge number to all of a row, such as -1e9, its f32 lse is too coarse to hold
// the log of the softmax's sum. The backward pass then finds that sum again.
TW_INLINE bool is_coarse(float lse) {
  const float size = lse < 0 ? -lse : lse;
  return size >= 0x1p14F && size <= 0x1.fffffep127F;
}

// What rounding took from an lse, in powers of two, given the sum of exp(score - lse). The bound
// keeps an lse that also covers other keys, as in ring attention.
TW_INLINE float lost_log2(float lse, float sum) {
  const float bound = (lse < 0 ? -lse : lse) * 0x1p-23F;
  return sum > 0x1p-120F ? smaller(larger(log2_fast(sum), -bound), bound) : 0;
}

// Dropout for one head. Each weight's fate is a hash of its place, so the backward pass finds it
// again in whatever order it goes.
class Dropout {
 public:
  TW_INLINE Dropout(const Attention& problem, int sequence, int head)
      : threshold_(static_cast<uint32_t>(problem.dropout * 0x1p24F) << 8) {
    uint64_t seed = problem.seed;
    if (problem.device_seed.exists()) {
      seed += static_cast<uint32_t>(problem.device_seed.at(0)) |
              uint64_t{static_cast<uint32_t>(problem.device_seed.at(1))} << 32;
    }
    const auto low = static_cast<uint32_t>(seed);
    const auto high = static_cast<uint32_t>(seed >> 32);
    const auto stream = static_cast<uint32_t>(sequence * problem.heads + head);
    query_salt_ = mix(mix(mix(low) ^ high) + stream);
    key_salt_ = mix(mix(mix(high + 0x9e3779b9U) ^ stream) + low);
  }

  [[nodiscard]] TW_INLINE bool keeps(int query, int key) const {
    const uint32_t row = mix(query_salt_ + static_cast<uint32_t>(query));
    return mix(row ^ (key_salt_ + static_cast<uint32_t>(key) * 0x9e3779b9U)) >= threshold_;
  }

 private:
  // MurmurHash3's finaliser.
  static TW_INLINE uint32_t mix(uint32_t bits) {
    bits = (bits ^ bits >> 16) * 0x85ebca6bU;
    bits = (bits ^ bits >> 13) * 0xc2b2ae35U;
    return bits ^ bits >> 16;
  }

  uint32_t threshold_;
  uint32_t query_salt_;
  uint32_t key_salt_;
};

}  // namespace tw
