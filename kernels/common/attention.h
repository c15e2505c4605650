// The attention descriptors: checked problems, in the one form that host and device code take.
// In each Matrix the outer axis is the batch and the inner one the heads.
#pragma once

#include "common/arithmetic.h"
#include "common/matrix.h"

namespace tw {

// Optional integers in the device's memory.
struct Indices {
  const int32_t* data = nullptr;
  int64_t stride = 0;
  int64_t column_stride = 0;

  [[nodiscard]] TW_INLINE bool exists() const { return data != nullptr; }
  [[nodiscard]] TW_INLINE int at(int64_t index, int64_t column = 0) const {
    return data[index * stride + column * column_stride];
  }
};

// A window's side that hides nothing. Adding two positions to it does not overflow.
constexpr int unlimited = 1 << 30;

// batch, heads, queries and the head sizes are positive; keys may be 0. The stride of an axis of
// size 1 is 0, and so is the batch stride of a packed tensor.
struct Attention {
  int batch = 0;
  int heads = 0;
  int key_heads = 0;
  int queries = 0;  // in each sequence, at the most
  int keys = 0;
  int head_size = 0;
  int value_size = 0;

  int window_left = unlimited;
  int window_right = unlimited;  // 0 if causal
  int sink_tokens = 0;
  bool top_left = false;
  bool eight_bit = false;
  float scale = 1;
  float soft_cap = 0;

  Matrix q;
  Matrix k;  // if paged, its outer axis is the pages
  Matrix v;
  Matrix out;
  Matrix lse;  // one column; from here on, data is null for what is absent

  int query_rows = 0;  // of q
  int key_rows = 0;    // of k: the page size, if paged
  int pages = 0;
  Indices query_starts;
  Indices key_starts;
  Indices key_lengths;
  Indices page_table;
  Matrix new_k;
  Matrix new_v;

  Matrix mask;
  Matrix block_mask;
  int block_row_bits = 0;  // a block has 2^bits rows
  int block_column_bits = 0;
  Matrix alibi_slopes;  // one element for each head

  float dropout = 0;
  uint64_t seed = 0;
  Indices device_seed;
};

// There are keys too: without queries or keys, the C function writes the zeros itself.
struct AttentionBackward {
  Attention forward;
  Matrix d_out;
  Matrix d_lse;  // optional
  Matrix d_q;
  Matrix d_k;
  Matrix d_v;
};

// All sizes are positive.
struct AttentionMerge {
  int batch = 0;
  int heads = 0;
  int queries = 0;
  int value_size = 0;
  Matrix out_a;
  Matrix lse_a;
  Matrix out_b;
  Matrix lse_b;
  Matrix out;  // may be the very view that out_a is
  Matrix lse;  // optional; may be the very view that lse_a is
};

}  // namespace tw
