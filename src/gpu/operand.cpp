#include "gpu/operand.h"

#include "core/dtype.h"

namespace tw::gpu {

Operand::Operand(Gpu& gpu, ScratchLayout& scratch, const Matrix& matrix, int64_t rows,
                 int64_t length, const Batch& batch, bool needs_copy)
    : gpu_(gpu), matrix_(matrix) {
  if (needs_copy) {
    copy_.emplace(matrix, rows, length, batch);
    kernel_ = gpu.function(relayout_kernel(matrix.dtype));
    offset_ = scratch.reserve(copy_->bytes());
  }
}

Matrix Operand::readable(tw_stream stream, const Scratch& scratch) const {
  return copy_ ? copy_->run(gpu_, stream, kernel_, scratch.data() + offset_) : matrix_;
}

TensorMap map_lines(Gpu& gpu, const Matrix& lines, int64_t count, int64_t length,
                    const Batch& batch, int box_lines, bool rounds_to_tf32) {
  const int size = info(lines.dtype).size;
  // An axis of size 1 still needs a stride that TMA accepts.
  const auto bytes = [&](int64_t stride) -> uint64_t {
    return stride == 0 ? round_up(length * size, 16) : stride * size;
  };
  return gpu.tensor_map(
      {.data = lines.data,
       .element_size = size,
       .sizes = {static_cast<uint64_t>(length), static_cast<uint64_t>(count),
                 static_cast<uint64_t>(lines.inner_stride == 0 ? 1 : batch.inner),
                 static_cast<uint64_t>(lines.outer_stride == 0 ? 1 : batch.outer)},
       .byte_strides = {bytes(lines.row_stride), bytes(lines.inner_stride),
                        bytes(lines.outer_stride)},
       .box_lines = box_lines,
       .rounds_to_tf32 = rounds_to_tf32});
}

}  // namespace tw::gpu
