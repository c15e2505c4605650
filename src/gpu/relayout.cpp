#include "gpu/relayout.h"

#include <bit>
#include <cstdlib>
#include <limits>

#include "core/dtype.h"
#include "core/error.h"

namespace tw::gpu {
namespace {

constexpr int chunk_bytes = RelayoutArguments::chunk_bytes;

}  // namespace

KernelSource relayout_kernel(DType dtype) {
  const int bits = 8 * info(dtype).size;
  return {fmt::format("tw_relayout_{}", bits), "portable/relayout.h",
          fmt::format("portable::Relayout<uint{}_t>", bits)};
}

TileGrid tile_grid(int64_t rows, int64_t columns, int64_t band, const Batch& batch) {
  const int64_t count = rows * columns * batch.inner * batch.outer;
  if (count > std::numeric_limits<int32_t>::max()) {
    fail(TW_ERROR_ARGUMENT, "the call has {} tiles; expected at most 2^31 - 1", count);
  }
  return TileGrid::of(rows, columns, band, batch);
}

Relayout::Relayout(const Matrix& from, int64_t rows, int64_t columns, const Batch& batch)
    : from_(from),
      rows_(rows),
      columns_(columns),
      pitch_(round_up(columns, chunk_bytes / info(from.dtype).size)),
      batch_{.outer = from.outer_stride == 0 ? 1 : batch.outer,
             .inner = from.inner_stride == 0 ? 1 : batch.inner} {
  // Long rows start on cache lines, so that a tile's line never straddles two.
  const int64_t cache_line = 128 / info(from.dtype).size;
  if (pitch_ > 4 * cache_line) {
    pitch_ = round_up(pitch_, cache_line);
  }
}

size_t Relayout::bytes() const {
  return round_up(
      static_cast<size_t>(batch_.outer * batch_.inner * rows_ * pitch_) * info(from_.dtype).size,
      256);
}

RelayoutArguments Relayout::arguments(void* memory, int chunk_columns) const {
  const Matrix to = {.data = memory,
                     .dtype = from_.dtype,
                     .row_stride = pitch_,
                     .column_stride = 1,
                     .outer_stride = batch_.outer == 1 ? 0 : batch_.inner * rows_ * pitch_,
                     .inner_stride = batch_.inner == 1 ? 0 : rows_ * pitch_};
  const int64_t row_chunks = divide_up(columns_, chunk_columns);
  const bool transposes = rows_ > 1 && std::abs(from_.row_stride) < std::abs(from_.column_stride);
  // Two chunks fill a 32-byte sector.
  const auto block_chunks = static_cast<int>(
      smaller<uint64_t>(transposes ? 2 : 64, std::bit_ceil(static_cast<uint64_t>(row_chunks))));
  return {.from = from_,
          .to = to,
          .rows = static_cast<int>(rows_),
          .columns = static_cast<int>(columns_),
          .block_chunks = block_chunks,
          .grid = tile_grid(divide_up(rows_, RelayoutArguments::threads / block_chunks),
                            divide_up(row_chunks, block_chunks), transposes ? 8 : 1, batch_)};
}

Matrix Relayout::run(Gpu& gpu, tw_stream stream, Function kernel, void* memory) const {
  const RelayoutArguments copy = arguments(memory, chunk_bytes / info(from_.dtype).size);
  gpu.launch(
      stream,
      {.function = kernel, .threads = RelayoutArguments::threads, .clusters = copy.grid.count},
      &copy);
  return copy.to;
}

}  // namespace tw::gpu
