// An attention problem, described in enough detail to make up its operands.
#pragma once

#include <cmath>
#include <optional>

#include "tune/operand.h"

namespace tw::tune {

// The first two axes of [B, H, S, D], as bits like `rows` and `columns`.
inline constexpr unsigned head_axis = 4;
inline constexpr unsigned batch_axis = 8;

enum class KeyStore { dense, packed, cached, paged };

// Hides a third of the keys, all of them from some queries, and the first 70 from some others.
struct Mask {
  DType dtype = DType::boolean;
  unsigned shared = 0;  // axes of size 1
  Layout layout = {};
};

struct BlockMask {
  int32_t rows = 128;
  int32_t columns = 128;
  double kept = 0.5;    // the fraction of all blocks
  unsigned shared = 0;  // axes of size 1
};

// Whatever belongs to no sequence holds NaN: rows before and after packed ones, keys past a
// length, and unused pages.
struct AttentionCase {
  int64_t batch = 1;
  int64_t heads = 1;
  std::optional<int64_t> key_heads = {};  // by default, `heads`
  int64_t queries = 1;                    // in each sequence, at the most
  int64_t keys = 1;
  int64_t head_size = 64;
  std::optional<int64_t> value_size = {};  // by default, `head_size`
  DType dtype = DType::f32;

  bool backward = false;
  bool eight_bit = false;
  bool lse = true;
  bool d_lse = false;

  double scale = NAN;
  bool causal = false;
  bool top_left = false;
  int64_t window_left = -1;
  int64_t window_right = -1;
  int64_t sink_tokens = 0;
  std::optional<Mask> mask = {};
  std::optional<BlockMask> block_mask = {};
  double soft_cap = 0;
  std::optional<Sizes> alibi = {};  // the shape of the slopes
  double dropout = 0;
  bool device_seed = false;

  Sizes query_lengths = {};  // if there are any, the queries are packed
  KeyStore store = KeyStore::dense;
  Sizes key_lengths = {};  // for any store but a dense one
  int64_t page_size = 16;
  bool append = false;
  bool tells_longest = true;  // gives max_queries and max_keys

  // Each is also the layout of its gradient, and k's and v's that of the new keys and values.
  Layout q = {};
  Layout k = {};
  Layout v = {};
  Layout out = {};
  Layout small = {};  // of lse, the slopes, the block mask and the integers

  double key_mean = 0;      // the deviation of a mean that each sequence's key channels get
  double key_outliers = 1;  // a factor for two channels of k
  uint64_t seed = 0;

  [[nodiscard]] bool packs_queries() const { return !query_lengths.empty(); }
  [[nodiscard]] int64_t pages_per_sequence() const;

  [[nodiscard]] Sizes q_shape() const;
  [[nodiscard]] Sizes k_shape() const;
  [[nodiscard]] Sizes v_shape() const;
  [[nodiscard]] Sizes out_shape() const;
  [[nodiscard]] Sizes scores_shape() const;

  // The work of a dense problem, as papers count it: two operations a product, a causal square as
  // half, only the blocks kept, and the backward pass as 2.5 times the forward one.
  [[nodiscard]] double operations() const;

  // Of q, k, v and out, and of their gradients in a backward pass.
  [[nodiscard]] double bytes() const;
};

// Packed tensors have this many rows of no sequence at each end.
inline constexpr int64_t spare_rows = 3;

}  // namespace tw::tune
