// The arguments of the GPU kernels that make up attention.
#pragma once

#include "common/attention_rules.h"
#include "common/gemm_arguments.h"

namespace tw {

// A problem, and what every kernel needs to find its rows.
struct AttentionCall {
  Divisor group;      // query heads to a key head
  Divisor page_size;  // 1 unless paged
  FaultFlag fault;
  Attention problem;
};

// Which task each block takes. The grid's rows are the head slots of all sequences, its columns are
// tiles of rows, and its inner batch axis splits the columns.
struct AttentionWork {
  TileGrid grid;
  Divisor slots;   // in a sequence: its key heads, or its query heads over `packed`
  Divisor packed;  // query heads whose rows alternate in one tile, so that they share its keys
  bool reversed;   // tiles are counted from the last
  bool in_chunks;  // the outputs' rows are aligned, contiguous and whole chunks
};

// What the backward passes need of each query.
struct alignas(8) QueryStatistics {
  float level;  // its lse in the kernel's units; +infinity if it sees no key
  float delta;  // dot(out, d_out) - d_lse
};

struct AttentionGradients {
  Matrix d_out;
  Matrix first;                 // d_q or d_k
  Matrix value;                 // d_v
  QueryStatistics* statistics;  // dense: [batch, or 1 if packed, heads, query_rows]
  float* corrections;           // likewise, under a float mask: factors for coarse rows' weights
  float kept_factor;            // of the weights that dropout keeps; here it takes no register
};

// With split keys, the problem's out and lse are f32 scratch of [splits * batch, heads, queries].
// Each lse there is two numbers: see store_lse().
struct AttentionArguments {
  AttentionWork work;
  AttentionCall call;
  AttentionGradients gradients;
};

// Q, K and V in 8 bits. Each sequence starts a new block, and each head has a run of blocks.
struct EightBitOperands {
  static constexpr int block = 128;  // rows in a block, and bytes in a row of Q or K
  static constexpr int threads = 2 * block;
  static constexpr int shared_bytes = block + block * block;  // of the kernels that make them

  struct alignas(8) QueryScale {
    float scale;
    float offset;  // its product with the mean that was taken out of K
  };
  struct alignas(8) KeyScales {
    float key;
    float value;
  };

  int query_blocks;  // for each head
  int key_blocks;
  int8_t* q;                 // [heads, query_blocks * block, block]
  int8_t* k;                 // [key_heads, key_blocks * block, block]
  uint8_t* v;                // e4m3, transposed: [key_heads, key_blocks, padded value size, block]
  QueryScale* query_scales;  // [heads, query_blocks * block]
  KeyScales* key_scales;     // [key_heads, key_blocks]
  void* key_means;           // in K's type: [batch, key_heads, block]

  static TW_INLINE int first_query_block(const Attention& problem, int index,
                                         const Sequence& sequence) {
    return first_block(problem.query_starts.exists(), index, sequence.first_query, problem.queries);
  }
  static TW_INLINE int first_key_block(const Attention& problem, int index,
                                       const Sequence& sequence) {
    return first_block(problem.key_starts.exists(), index, sequence.first_key, problem.keys);
  }

  // Packed sequences find room with no prefix sum, since each wastes less than one block.
  static TW_INLINE int first_block(bool is_packed, int index, int first_row, int longest) {
    return is_packed ? first_row / block + index : index * divide_up(longest, block);
  }
};

struct QuantizeArguments {
  AttentionCall call;
  EightBitOperands operands;
  TileGrid queries;  // one row of blocks for each head
  TileGrid keys;
};

// The maps are of the first and second operand, as attention_config.h lists them.
struct HopperAttentionArguments {
  TensorMap resident[2];
  TensorMap streamed[2];
  AttentionArguments attention;
  EightBitOperands eight_bit;
};

// In a block of the kernels that work query by query.
constexpr int row_kernel_warps = 8;

struct StatisticsArguments {
  static constexpr int lanes = 4;  // to each query

  AttentionCall call;
  Matrix d_out;
  Matrix d_lse;
  QueryStatistics* statistics;
  float level_per_lse;
};

// Part 0 is a. Part i is b, `(i - 1) * batch` further along its outer axis. The parts' rows count
// from each sequence's start.
struct MergeArguments {
  AttentionCall call;  // the sizes, sequences, out and lse
  int parts;
  Matrix out_a;
  Matrix lse_a;
  Matrix out_b;
  Matrix lse_b;
  bool has_weights;  // each lse is a level and a weight: see store_lse()
};

}  // namespace tw
