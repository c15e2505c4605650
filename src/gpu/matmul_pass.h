// One recipe's launches for one problem: copy or decode the operands that the main loop cannot
// read, list the tiles of any groups, run the loop, and add up any slices of K.
#pragma once

#include "gpu/matmul_operand.h"

namespace tw::gpu {

class MatmulPass {
 public:
  // Reserves scratch memory, and launches nothing. K is not 0.
  MatmulPass(Gpu& gpu, ScratchLayout& scratch, const Recipe& recipe, const GeneralMatmul& problem);

  void run(tw_stream stream, const Scratch& scratch, const Condition& condition) const;

 private:
  [[nodiscard]] bool is_sliced() const { return plan_.config.slices > 1; }
  [[nodiscard]] Batch batch() const;  // with the slices as its outer axis, if there are any
  [[nodiscard]] int64_t tile_rows() const { return plan_.clusters / plan_.cluster_columns; }

  [[nodiscard]] int64_t stream_blocks() const {
    return int64_t{recipe_.stream.workers} * plan_.config.cluster_size();
  }

  [[nodiscard]] StreamKParts clear_parts(tw_stream stream, const Scratch& scratch) const;
  [[nodiscard]] GroupSchedule schedule_groups(tw_stream stream, char* memory) const;
  [[nodiscard]] HopperGemmArguments hopper_arguments(const GemmArguments& gemm) const;

  Gpu& gpu_;
  const Recipe& recipe_;
  const select::GemmPlan& plan_;
  const GeneralMatmul& problem_;
  const GeneralMatmul turned_;  // as the loop meets it
  const MatmulOperand a_;
  const MatmulOperand b_;
  size_t own_offset_;  // of the slices, Stream-K's sums or the groups' schedule
  size_t arrivals_offset_;
};

// Queues the zeroing of 32-bit words.
void clear_words(Gpu& gpu, tw_stream stream, const Recipe& recipe, uint32_t* words, int64_t count);

// Queues out = epilogue(the sum of `slices` dense batches of sums).
void add_slices(Gpu& gpu, tw_stream stream, Function kernel, const GeneralMatmul& problem,
                const void* sums = nullptr, int slices = 0, const Condition& condition = {});

}  // namespace tw::gpu
