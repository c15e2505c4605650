// The arguments of the GPU kernels that make up a linear layer.
#pragma once

#include "common/fault.h"
#include "common/gemm_arguments.h"
#include "common/linear.h"
#include "common/linear_config.h"

namespace tw {

// The blocks of `weights.n` rows lie one after another.
struct PackWeightsArguments {
  static constexpr int threads = 256;

  const void* blocks;
  TiledWeights weights;
};

// out[m, :] = weights[ids[m], :]. Null ids count up from first_id.
struct GatherArguments {
  static constexpr int threads = 128;

  TiledWeights weights;  // without its row scales, the rows stay divided by them
  const int32_t* ids;
  int first_id;
  int m;
  Matrix out;
  FaultFlag fault;
};

// x as the main loops read it: normalised, and in f16 unless the weights are f32. Each row is
// aligned and contiguous, and has been divided by its scale.
struct PreparedRows {
  void* data;
  float* scales;  // null: all 1
  int64_t row_stride;
  int length;  // of a row: a whole number of 16 bytes, any of them past K being zeros
};

struct PrepareArguments {
  static constexpr int threads = 256;

  LinearInput input;
  int k;
  PreparedRows rows;
};

// All that it takes to turn [m, n] sums into outputs.
struct LinearFinish {
  LinearOutput output;
  const float* row_scales;  // of x and of the weights; each may be null
  const float* column_scales;
  int m;
  int n;
  Divisor head_size;
  FaultFlag fault;
};

// `sums` is dense.
struct FinishArguments {
  static constexpr int threads = 128;
  static constexpr int rows = 4;  // that a block takes, of a pair of columns for each thread

  const float* sums;
  LinearFinish finish;
};

struct StreamArguments {
  TiledWeights weights;
  LinearConfig config;
  StreamMemory memory;
  Divisor row_blocks;
  Divisor tile_columns;
  Divisor run;  // the tiles that each warp takes
  LinearInput input;
  PreparedRows rows;  // unless the kernel prepares its one row itself
  LinearFinish finish;
};

struct TiledArguments {
  TiledWeights weights;
  TileGrid grid;
  int steps;  // tiles of K that a block takes, but for the last of a cluster
  TensorMap x_map;
  LinearFinish finish;
};

}  // namespace tw
