// Packed weights as the loops see them: strips of 64 columns, each a run of blocks along K.
#pragma once

#include <functional>
#include <memory>

#include "core/linear.h"
#include "cpu/linear/kernels.h"
#include "cpu/memory.h"

namespace tw::cpu {

// A run of a strip's blocks.
struct Slice {
  int64_t strip = 0;
  int64_t first = 0;
  int64_t count = 0;
};

class Weights : public PackedWeights {
 public:
  struct Sizes {
    int64_t block = 0;  // weights along K, in whole spans
    // What one block takes: of a strip, of that strip once unpacked, and of an encoded row of x.
    int64_t packed_bytes = 0;
    int64_t unpacked_bytes = 0;
    int64_t encoded_bytes = 0;
    int64_t tile_rows = 0;       // that `multiply` is best given
    int64_t prefetch_steps = 0;  // that it then takes for a block
  };

  // Encoded rows of x, at the first block of a slice.
  struct Rows {
    const std::byte* data = nullptr;
    int64_t stride = 0;  // in bytes
    int64_t count = 0;
  };

  // `packer` is for the weights' own type, or for i8 if they are quantised.
  Weights(const StoredWeights& stored, const Kernels& packer, const Sizes& block_sizes);

  // Turns a row of x, padded with zeros to whole blocks, into what the two products below take.
  virtual void encode(const float* row, std::byte* to) const = 0;

  // sums += x * strip for one row, straight from memory. Prefetches into the next strip.
  virtual void stream(const std::byte* x, int64_t strip, StripSums& sums) const = 0;

  // Readies a slice for `multiply`, in `buffer` unless it is ready where it lies.
  virtual const std::byte* unpack(const Slice& slice, std::byte* buffer) const = 0;

  // sums += x * unpacked, for at most `tile_rows` rows.
  virtual void multiply(const Rows& x, const std::byte* unpacked, int64_t block_count,
                        StripSums* sums, Prefetcher& ahead) const = 0;

  // The weights of one column of the output, padded to whole blocks.
  virtual void decode(int64_t column, float* to) const = 0;

  [[nodiscard]] std::byte* address(int64_t strip, int64_t block = 0) const {
    return memory_.get() + (strip * blocks + block) * sizes.packed_bytes;
  }

  // Converts `count` values into a row of any float matrix. May read up to a vector past them.
  void store(const float* values, int64_t count, const Matrix& to, int64_t row = 0,
             int64_t column = 0) const;

  const Kernels& kernels;
  const LinearKernels& linear_kernels;
  const Sizes sizes;
  const int64_t strips;
  const int64_t blocks;  // in a strip

 protected:
  // Fills every strip, on all threads. `pack` gets its rows, which are 64 but for the last strip's.
  using PackStrip = std::function<void(std::span<const char* const> rows, std::byte* strip)>;
  void pack_strips(const StoredWeights& stored, const PackStrip& pack);

 private:
  Memory memory_;
};

std::unique_ptr<Weights> pack_dense(const StoredWeights& stored, const Kernels& kernels);
std::unique_ptr<Weights> pack_quantised(const StoredWeights& stored, const Kernels& kernels);

// Those of the same name, or else the family's plainest.
const LinearKernels& linear_kernels_for(const Kernels& kernels);

}  // namespace tw::cpu
