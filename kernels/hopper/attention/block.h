// What every Hopper attention pass is made of: a persistent block of one loading warpgroup and two
// or three that multiply, each on 64 of the task's rows.
//
// In 16 bits the two take turns to issue their products. That keeps them out of step, so that one's
// exponentials run while the tensor cores work for the other.
#pragma once

#include "hopper/attention/loader.h"
#include "hopper/wgmma.h"
#include "portable/attention/band.h"

namespace tw::hopper {

// wgmma lays out each warp's 16 rows as mma.sync does.
template <int columns>
using WarpBand = Band<MatrixStep<BF16>, columns>;

template <class T, int columns>
TW_INLINE WarpBand<columns> as_band(const WgmmaSums<T, columns>& sums) {
  return bit_cast<WarpBand<columns>>(sums);
}

template <class T, int columns>
TW_INLINE void scale_rows(WgmmaSums<T, columns>& sums, const float (&factors)[2]) {
  WarpBand<columns> band = as_band(sums);
  band.scale_rows(factors);
  sums = bit_cast<WgmmaSums<T, columns>>(band);
}

// Derived has multiply(task), which a multiplying warp calls for each of the block's tasks.
template <class Derived, class T, AttentionConfig config>
class AttentionBlock {
 public:
  using Arguments = HopperAttentionArguments;
  static constexpr int threads = thread_count(config);

  static TW_INLINE void run(const Arguments& arguments) {
    Derived block;
    block.pipeline.initialize();
    if (warp_index() >= config.warps) {
      asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(loader_registers));
      AttentionLoader<T, config>(arguments, block.pipeline).run();
    } else {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(multiplier_registers));
      begin_pass<config>();
      if (takes_turns && block.warpgroup_ == 1) {
        block.pass_turn();
      }
      for_each_task<config>(arguments.attention, [&](const Task<config>& task, int only) {
        if (config.eight_bit && block.is_idle(task, only)) {
          block.pipeline.let_task_pass();
        } else {
          block.multiply(arguments, task);
        }
      });
      if (takes_turns && block.warpgroup_ == 0) {
        block.wait_for_turn();  // leaves no barrier half way
      }
    }
  }

 protected:
  using Operand = Choose<config.eight_bit, int8_t, T>;
  using Products = WgmmaSums<Operand, config.columns>;
  using Scores = WarpBand<config.columns>;

  Pipeline<T, config> pipeline;

  // The row of the sequence at which this warp's band begins.
  TW_INLINE int band_row(const Task<config>& task) const {
    return task.first_row + warp_index() * warp_rows;
  }

  TW_INLINE void wait_for_turn() const { sync_threads(1 + warpgroup_, 256); }
  TW_INLINE void pass_turn() const { signal_threads(2 - warpgroup_, 256); }

  // The compilers would put the exponentials off until after the wait for the wgmma that they are
  // meant to hide. Pinning the weights stops the first of them, and a branch the second: the one in
  // the wait for a stage that is already full.
  static TW_INLINE void keep_ahead_of_wait(Scores& weights, const Ring& full) {
    weights.for_each([](float& weight, int, int) { asm volatile("" : "+f"(weight)); });
    full.wait_until_full();
  }

  // Starts products = resident . streamed.
  template <bool second>
  TW_INLINE void start_products(Products& products) const {
    constexpr int depth = (second ? config.value_size : config.head_size) * sizeof(Operand);
    const Descriptor<true, config.rows> rows = {pipeline.template resident<second>() +
                                                warpgroup_ * warpgroup_rows * row_bytes};
    const Descriptor<true, config.columns> columns = {pipeline.template streamed<second>()};
    open_wgmma_group();
#pragma unroll
    for (int step = 0; step < depth / wgmma_k_bytes; ++step) {
      products.template multiply<true, true>(rows.at(0, step), columns.at(0, step), step);
    }
    close_wgmma_group();
  }

  // The products, once they have been waited for.
  static TW_INLINE Scores to_scores(Products& products) {
    products.settle();
    Scores scores;
#pragma unroll
    for (int index = 0; index < config.columns / 2; ++index) {
      scores.values[index / 8][index % 8] =
          static_cast<float>(bit_cast<typename Products::Sum>(products.bits[index]));
    }
    return scores;
  }

  // A band of weights as wgmma's A operand.
  struct Weights {
    static constexpr int steps = config.columns * sizeof(Operand) / wgmma_k_bytes;
    Vector<uint32_t, 4> fragments[steps];

    TW_INLINE void set(const Scores& band) {
#pragma unroll
      for (int step = 0; step < Scores::steps; ++step) {
        fragments[step] = as_fragment<T>(band.values[step]);
      }
    }
  };

  // Starts sums += weights * streamed.
  template <bool second, class Sums>
  TW_INLINE void start_sums(Sums& sums, const Weights& weights) const {
    const Descriptor<config.eight_bit, config.columns> tile = {
        pipeline.template streamed<second>()};
    sums.settle();
    open_wgmma_group();
#pragma unroll
    for (int step = 0; step < Weights::steps; ++step) {
      sums.template multiply<config.eight_bit>(weights.fragments[step], tile.at(0, step), 1);
    }
    close_wgmma_group();
  }

 private:
  static constexpr int loader_registers =
      Pipeline<T, config>::gathers || config.pass > AttentionPass::d_kv ? 40 : 24;
  static constexpr int multiplier_registers = (512 - loader_registers) / (config.warps / 4) / 8 * 8;
  static constexpr bool takes_turns = !config.eight_bit;
  static_assert(config.rows == config.warps * warp_rows && (config.warps == 8 || !takes_turns));

  TW_INLINE bool is_idle(const Task<config>& task, int only) const {
    return (only != every_warpgroup && only != warpgroup_) ||
           task.first_row + warpgroup_ * warpgroup_rows >= task.row_count();
  }

  const int warpgroup_ = warp_index() / 4;
};

}  // namespace tw::hopper
