#include "cpu/linear/loops.h"

#include <algorithm>

#include "cpu/threads.h"

namespace tw::cpu {
namespace {

// Rows that are prepared at a time, and the most memory that they may take.
constexpr int64_t max_batch_rows = 1024;
constexpr int64_t max_batch_bytes = 6 << 20;

// Up to this many rows, unpacking is a good part of the work, and had better stay in the L1 cache.
constexpr int64_t max_few_rows = 48;
constexpr int64_t few_rows_slice_bytes = 20 << 10;

struct Range {
  int64_t begin;
  int64_t end;
};

// One of `parts` nearly equal parts of `count` things.
Range part_of(int64_t count, int64_t parts, int64_t index) {
  return {count * index / parts, count * (index + 1) / parts};
}

int workers_for_rows(const Weights& weights, int64_t rows) {
  const auto bytes = static_cast<double>(weights.strips * weights.blocks) *
                     static_cast<double>(weights.sizes.packed_bytes);
  return workers_for(bytes / 8 + bytes / 64 * static_cast<double>(rows));
}

// Prepared rows of x.
struct Batch {
  std::byte* prepared;
  int64_t first_row;
  int64_t rows;
};

// A worker's own memory in the tiled loop.
struct Workspace {
  std::byte* unpacked;
  StripSums* sums;
};

// In blocks: all slices of a strip are alike, and together with the rows' sums fit in a cache.
int64_t slice_length(const Weights& weights, int64_t rows) {
  const BlockSizes& sizes = weights.kernels.sizes;
  const int64_t quarter_of_l2 = sizes.kc * sizes.nc * word_bytes / 2;
  const int64_t bytes = rows <= max_few_rows ? few_rows_slice_bytes : quarter_of_l2;
  const int64_t longest = std::max<int64_t>(bytes / weights.sizes.unpacked_bytes, 1);
  return divide_up(weights.blocks, divide_up(weights.blocks, longest));
}

void multiply_slice(const Layer& layer, const Batch& batch, const Slice& slice,
                    const Workspace& workspace) {
  const Weights& weights = layer.weights;
  const Weights::Sizes& sizes = weights.sizes;
  const std::byte* unpacked = weights.unpack(slice, workspace.unpacked);
  Prefetcher ahead;
  ahead.aim(weights.address(slice.strip, slice.first + slice.count), 1,
            slice.count * sizes.packed_bytes, 0,
            divide_up(batch.rows, sizes.tile_rows) * slice.count * sizes.prefetch_steps);
  for (int64_t row = 0; row < batch.rows; row += sizes.tile_rows) {
    const std::span sums(workspace.sums + row, std::min(sizes.tile_rows, batch.rows - row));
    const std::byte* prepared = batch.prepared + row * layer.prepared_bytes;
    if (slice.first == 0) {
      std::ranges::fill(sums, StripSums{});
    }
    weights.multiply(
        {prepared + slice.first * sizes.encoded_bytes, layer.prepared_bytes, std::ssize(sums)},
        unpacked, slice.count, sums.data(), ahead);
    if (slice.first + slice.count == weights.blocks) {
      layer.finish(sums, batch.first_row + row, slice.strip, prepared);
    }
  }
}

void multiply_strips(const Layer& layer, const Batch& batch, Range strips, int64_t length,
                     const Workspace& workspace) {
  const int64_t blocks = layer.weights.blocks;
  for (int64_t strip = strips.begin; strip < strips.end; ++strip) {
    for (int64_t first = 0; first < blocks; first += length) {
      multiply_slice(layer, batch, {strip, first, std::min(length, blocks - first)}, workspace);
    }
  }
}

}  // namespace

// Each worker prepares the row for itself, which is quicker than waiting for one that does.
void stream_rows(const Layer& layer) {
  const Weights& weights = layer.weights;
  const auto workers = std::min<int64_t>(workers_for_rows(weights, 1), weights.strips);
  const int64_t worker_bytes = layer.buffer_bytes + layer.prepared_bytes;
  std::byte* scratch = scratch_memory(workers * worker_bytes);
  for (int64_t row = 0; row < layer.m; ++row) {
    parallel_for(workers, workers, [=, &weights](int64_t part, int worker) {
      std::byte* prepared = scratch + worker * worker_bytes;
      layer.prepare(row, prepared + layer.prepared_bytes, prepared);
      const Range strips = part_of(weights.strips, workers, part);
      for (int64_t strip = strips.begin; strip < strips.end; ++strip) {
        alignas(cache_line) std::array<StripSums, 2> sums = {};  // and room to read past the first
        weights.stream(prepared, strip, sums[0]);
        layer.finish({sums.data(), 1}, row, strip, prepared);
      }
    });
  }
}

void multiply_in_tiles(const Layer& layer) {
  const Weights& weights = layer.weights;
  const int64_t most_rows =
      std::clamp<int64_t>(max_batch_bytes / layer.prepared_bytes, 1, max_batch_rows);
  const int64_t batches = divide_up(layer.m, most_rows);
  const int64_t batch_rows = divide_up(layer.m, batches);
  const int workers = workers_for_rows(weights, batch_rows);
  const int64_t length = slice_length(weights, batch_rows);

  const int64_t unpacked_bytes = length * weights.sizes.unpacked_bytes;
  const int64_t sums_bytes = (batch_rows + 1) * sizeof(StripSums);
  const int64_t worker_bytes = std::max(layer.buffer_bytes, unpacked_bytes + sums_bytes);
  std::byte* scratch = scratch_memory(workers * worker_bytes + batch_rows * layer.prepared_bytes);
  std::byte* prepared = scratch + workers * worker_bytes;

  const int64_t across =
      std::min<int64_t>(weights.strips, batch_rows <= max_few_rows ? workers : 64 * workers);
  const int64_t down = std::min(divide_up(workers == 1 ? 1 : 4 * workers, across),
                                divide_up(batch_rows, max_few_rows));

  for (int64_t index = 0; index < batches; ++index) {
    const Range rows = part_of(layer.m, batches, index);
    const int64_t count = rows.end - rows.begin;
    parallel_for(workers, workers, [&](int64_t part, int worker) {
      const Range own = part_of(count, workers, part);
      for (int64_t row = own.begin; row < own.end; ++row) {
        layer.prepare(rows.begin + row, scratch + worker * worker_bytes,
                      prepared + row * layer.prepared_bytes);
      }
    });
    parallel_for(across * down, workers, [&](int64_t task, int worker) {
      const Range own = part_of(count, down, task / across);
      std::byte* memory = scratch + worker * worker_bytes;
      multiply_strips(layer,
                      {prepared + own.begin * layer.prepared_bytes, rows.begin + own.begin,
                       own.end - own.begin},
                      part_of(weights.strips, across, task % across), length,
                      {memory, reinterpret_cast<StripSums*>(memory + unpacked_bytes)});
    });
  }
}

}  // namespace tw::cpu
