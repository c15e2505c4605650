// An operand of a matmul as its main loop reads it: in place, copied, or decoded.
#pragma once

#include "common/gemm_extras.h"
#include "core/general_matmul.h"
#include "gpu/matmul_recipe.h"
#include "gpu/operand.h"

namespace tw::gpu {

class MatmulOperand {
 public:
  enum class Side { a, b };

  // Reserves the scratch memory that it needs. `problem` is as the recipe's plan meets it.
  MatmulOperand(Gpu& gpu, ScratchLayout& scratch, const Recipe& recipe,
                const GeneralMatmul& problem, Side side);

  // Queues any copy, and returns the operand as [lines, depth()].
  [[nodiscard]] Matrix readable(tw_stream stream, const Scratch& scratch,
                                const Condition& condition) const;

  // Elements along K: three for each value of a split f32.
  [[nodiscard]] int64_t depth() const { return splits_ ? 3 * round_up(k_, split_depth) : k_; }

 private:
  Gpu& gpu_;
  Matrix lines_;
  const Coding& coding_;
  int64_t k_;
  bool k_major_;
  bool splits_;
  Function decode_;
  std::optional<Operand> stored_;    // unless it is decoded
  std::optional<Relayout> decoded_;  // if it is
  size_t offset_ = 0;
};

}  // namespace tw::gpu
