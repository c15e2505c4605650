// The copy that makes an operand readable by the main loops.
#pragma once

#include "gpu/gpu.h"

namespace tw::gpu {

KernelSource relayout_kernel(DType dtype);

// A copy of a batch of [rows, columns] matrices into aligned, contiguous rows. A matrix that the
// batch repeats is copied once.
class Relayout {
 public:
  Relayout(const Matrix& from, int64_t rows, int64_t columns, const Batch& batch);

  // A multiple of 256.
  [[nodiscard]] size_t bytes() const;

  // Queues the copy to `memory`, and returns the view of it.
  Matrix run(Gpu& gpu, tw_stream stream, Function kernel, void* memory) const;

  // For a kernel whose threads each fill `chunk_columns` of a row.
  [[nodiscard]] RelayoutArguments arguments(void* memory, int chunk_columns) const;

 private:
  Matrix from_;
  int64_t rows_;
  int64_t columns_;
  int64_t pitch_;
  Batch batch_;
};

// The grid for a batch of matrices of `rows` x `columns` tiles. Fails past 2^31 - 1 tiles.
TileGrid tile_grid(int64_t rows, int64_t columns, int64_t band, const Batch& batch);

}  // namespace tw::gpu
