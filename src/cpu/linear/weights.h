// Packed weights as the loops see them: strips of 64 columns, each contiguous over all of K.
#pragma once

#include <functional>
#include <memory>

#include "core/linear.h"
#include "cpu/linear/kernels.h"

namespace tw::cpu {

// Those of the same name, or else the family's plainest.
const LinearKernels& linear_kernels_for(const Kernels& kernels);

inline void prefetch_bytes(const std::byte* from, int64_t bytes) {
  for (int64_t byte = 0; byte < bytes; byte += cache_line) {
    prefetch_line(from + byte);
    keep_loop();
  }
}

class Weights : public PackedWeights {
 public:
  // For all of K, padded to whole spans.
  struct Bytes {
    int64_t strip = 0;
    int64_t encoded_row = 0;
  };

  // `packer` is for the weights' own type, or for i8 if they are quantised.
  Weights(const StoredWeights& stored, const Kernels& packer, Bytes bytes);

  // Turns a row of x, padded with zeros to whole spans, into what `multiply` takes.
  virtual void encode(const float* row, std::byte* to) const = 0;

  // sums += x * strip. Prefetches the strip as it goes, and then the start of the next.
  virtual void multiply(const EncodedRows& x, int64_t strip, StripSums* sums) const = 0;

  // The weights of one column of the output, padded to whole spans.
  virtual void decode(int64_t column, float* to) const = 0;

  // Asks for the start of a strip that does not follow the last one.
  void prefetch(int64_t strip) const;

  // Converts `count` values into a row of any float matrix. May read up to a vector past them.
  void store(const float* values, int64_t count, const Matrix& to, int64_t row = 0,
             int64_t column = 0) const;

  const Kernels& kernels;
  const LinearKernels& linear_kernels;
  const int64_t padded_k;
  const int64_t strips;
  const int64_t strip_bytes;
  const int64_t encoded_bytes;

 protected:
  [[nodiscard]] std::byte* address(int64_t strip) const {
    return memory_.get() + strip * strip_bytes;
  }

  // Fills every strip, on all threads. `pack` gets its rows, which are 64 but for the last strip's.
  using PackStrip = std::function<void(std::span<const char* const> rows, std::byte* strip)>;
  void pack_strips(const StoredWeights& stored, const PackStrip& pack);

 private:
  std::shared_ptr<std::byte> memory_;
};

std::unique_ptr<Weights> pack_dense(const StoredWeights& stored, const Kernels& kernels);
std::unique_ptr<Weights> pack_quantized(const StoredWeights& stored, const Kernels& kernels);

}  // namespace tw::cpu
