// What the forward and backward passes of attention share on the host.
#pragma once

#include "common/attention_arguments.h"
#include "gpu/operand.h"
#include "select/attention_pick.h"

namespace tw::gpu {

AttentionCall describe_call(Gpu& gpu, const Attention& problem);

// Q or a tensor shaped like it, and K or V, as operands.
Operand query_operand(Gpu& gpu, ScratchLayout& scratch, const Attention& problem,
                      const Matrix& matrix, int length);
Operand key_operand(Gpu& gpu, ScratchLayout& scratch, const Attention& problem,
                    const Matrix& matrix, int length);

// The sizes of those tensors' two outer axes.
Batch query_batch(const Attention& problem);
Batch key_batch(const Attention& problem);

// Whether rows of `length` can be moved 16 bytes at a time.
bool has_whole_chunks(const Matrix& matrix, int length);

// One main loop, compiled and laid out.
class AttentionLaunch {
 public:
  AttentionLaunch(Gpu& gpu, const Attention& problem, const select::AttentionPlan& plan,
                  DType out_dtype);

  void run(tw_stream stream, const AttentionCall& call, const AttentionGradients& gradients,
           bool in_chunks, const EightBitOperands& eight_bit = {}) const;

 private:
  void map_operands(HopperAttentionArguments& arguments) const;

  Gpu& gpu_;
  AttentionConfig config_;
  AttentionWork work_;
  Launch launch_;
};

// The launch of a kernel that gives `threads` threads to each query of `heads` heads.
Launch row_launch(Gpu& gpu, const KernelSource& kernel, const Attention& problem, int heads,
                  int threads);

// Keeps a name for as long as Backend's ops promise.
const char* keep_name(std::string name);

}  // namespace tw::gpu
