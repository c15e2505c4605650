// How a GPU attention kernel is cut up, and the shared memory that follows from it.
//
// Every pass keeps a tile of rows in place and streams tiles of columns past it:
//
//   pass             rows     resident   columns   streamed
//   forward          queries  Q          keys      K, V
//   d_q              queries  Q, dO      keys      K, V
//   d_kv, d_k, d_v   keys     K, V       queries   Q, dO
//
// The backward pass so works out the scores twice. In return each gradient has one writer: there
// are no atomics, no scratch copy of dQ, and the same bits on every run.
#pragma once

#include "common/formats.h"
#include "common/gemm_config.h"

namespace tw {

// d_k and d_v are for heads too large to keep both gradients in registers.
enum class AttentionPass : int32_t { forward, d_q, d_kv, d_k, d_v };

// All of it is compiled in.
struct AttentionConfig {
  MainLoop loop = MainLoop::hopper;
  AttentionPass pass = AttentionPass::forward;
  int head_size = 128;  // padded with zeros
  int value_size = 128;
  int rows = 128;
  int columns = 128;
  int warps = 8;
  int stages = 2;           // of streamed tiles
  int resident_stages = 1;  // Hopper: with 2, the next task's tiles load during this one
  bool ragged = false;      // sequences have starts, lengths or pages
  bool general = false;     // there is more to a score than a positive scale and the window
  DType mask = DType::i32;  // the mask's type; i32 if there is none
  bool eight_bit = false;
  int cluster = 1;          // blocks that share a task's keys, in Hopper's loop for few queries
  bool splits_f32 = false;  // see SplitStep
  bool is_sliced = false;   // backward: tasks take tiles of columns in turn, and leave sums to add

  [[nodiscard]] TW_INLINE constexpr bool decodes() const { return cluster > 1; }
  [[nodiscard]] TW_INLINE constexpr bool is_forward() const {
    return pass == AttentionPass::forward;
  }
  [[nodiscard]] TW_INLINE constexpr bool rows_are_keys() const {
    return pass >= AttentionPass::d_kv;
  }

  [[nodiscard]] TW_INLINE constexpr bool adds_mask() const {
    return mask != DType::i32 && mask != DType::boolean;
  }

  // Whether a block goes through many tasks, and has warps that only load.
  [[nodiscard]] TW_INLINE constexpr bool is_persistent() const {
    return loop == MainLoop::hopper && !decodes();
  }

  // Whether query heads that share keys may share a tile.
  [[nodiscard]] TW_INLINE constexpr bool packs_heads() const {
    return is_forward() && !is_persistent();
  }

  // The gradient of the first resident operand (Q or K), and that of V.
  [[nodiscard]] TW_INLINE constexpr bool has_first_gradient() const {
    return pass != AttentionPass::d_v;
  }
  [[nodiscard]] TW_INLINE constexpr bool has_value_gradient() const {
    return pass == AttentionPass::d_kv || pass == AttentionPass::d_v;
  }

  [[nodiscard]] TW_INLINE constexpr int resident_bytes(int element_size) const {
    return rows * (head_size + (is_forward() ? 0 : value_size)) * element_size;
  }
  [[nodiscard]] TW_INLINE constexpr int stage_bytes(int element_size) const {
    return columns * (head_size + value_size + ones()) * element_size;
  }

  // In 8 bits V has this many more columns, of ones, whose product with the weights is their sum.
  [[nodiscard]] TW_INLINE constexpr int ones() const { return eight_bit ? 8 : 0; }
};

namespace portable {

// `stages_weights`: the matrix step cannot take the weights from registers.
TW_INLINE constexpr int shared_bytes(const AttentionConfig& config, int element_size,
                                     bool stages_weights) {
  return config.resident_bytes(element_size) + config.stages * config.stage_bytes(element_size) +
         (stages_weights ? config.rows * config.columns * element_size : 0);
}

}  // namespace portable

namespace hopper {

// Barriers and notices come first, then each stage's statistics of its queries, then the tiles.
TW_INLINE constexpr int tiles_offset(const AttentionConfig& config) {
  return 1024 + (config.rows_are_keys() ? round_up(config.stages * config.columns * 8, 1024) : 0);
}

// After the tiles, the 8-bit loop keeps f32 totals of its outputs.
TW_INLINE constexpr int totals_offset(const AttentionConfig& config, int element_size) {
  return tiles_offset(config) + config.resident_stages * config.resident_bytes(element_size) +
         config.stages * config.stage_bytes(element_size);
}

TW_INLINE constexpr int shared_bytes(const AttentionConfig& config, int element_size) {
  return totals_offset(config, element_size) +
         (config.eight_bit ? 4 * config.rows * config.value_size : 0);
}

TW_INLINE constexpr int thread_count(const AttentionConfig& config) {
  return 32 * (config.warps + (config.decodes() ? 0 : 4));
}

// The decoding loop has Q, then a ring of stages for each warp, then an inbox of one unfinished row
// for each of its rows, then that inbox's barrier.
struct DecodeLayout {
  int row_bytes;  // of an unfinished row: its sums, its level and its weight, and padding
  int rings;
  int inbox;
  int barrier;
  int bytes;

  static TW_INLINE constexpr DecodeLayout of(const AttentionConfig& config) {
    const int pitch = 4 * config.value_size + 32;
    const int rings = config.resident_bytes(2);
    const int inbox = rings + config.warps * config.stages * config.stage_bytes(2);
    const int barrier = inbox + config.rows * pitch;
    return {pitch, rings, inbox, barrier, barrier + 8};
  }
};

}  // namespace hopper
}  // namespace tw
