// An input as the main loops read it: in aligned, contiguous rows.
#pragma once

#include <optional>
#include <utility>

#include "gpu/relayout.h"

namespace tw::gpu {

// Divides an op's one block of scratch memory.
class ScratchLayout {
 public:
  // Returns the offset of the part.
  size_t reserve(size_t bytes) { return std::exchange(bytes_, bytes_ + round_up(bytes, 256)); }
  [[nodiscard]] size_t bytes() const { return bytes_; }

 private:
  size_t bytes_ = 0;
};

class Operand {
 public:
  // If `needs_copy`, gets the kernel for that and reserves room.
  Operand(Gpu& gpu, ScratchLayout& scratch, const Matrix& matrix, int64_t rows, int64_t length,
          const Batch& batch, bool needs_copy);

  // Queues the copy, if there is one.
  [[nodiscard]] Matrix readable(tw_stream stream, const Scratch& scratch) const;

 private:
  Gpu& gpu_;
  Matrix matrix_;
  std::optional<Relayout> copy_;
  Function kernel_ = nullptr;
  size_t offset_ = 0;
};

// Describes `count` such rows to TMA, which is to move `box_lines` of them at a time.
TensorMap map_lines(Gpu& gpu, const Matrix& lines, int64_t count, int64_t length,
                    const Batch& batch, int box_lines, bool rounds_to_tf32 = false);

}  // namespace tw::gpu
