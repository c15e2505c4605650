// Weights in blocks of any quantised type.
#include <algorithm>

#include "cpu/linear/repack.h"
#include "cpu/linear/weights.h"

namespace tw::cpu {
namespace {

template <class Block>
class QuantizedWeights final : public Weights {
 public:
  QuantizedWeights(const StoredWeights& stored, const Kernels& packer)
      : Weights(stored, packer,
                {.strip = stored.k / Block::size * int64_t{sizeof(Packed)},
                 .encoded_row = stored.k / span_size * int64_t{sizeof(RoundedSpan)}}),
        of_type_(*std::ranges::find(linear_kernels.blocks, type.name, &BlockKernels::type)) {
    pack_strips(stored, std::bind_front(&QuantizedWeights::pack_strip, this));
  }

  void encode(const float* row, std::byte* to) const override {
    of_type_.round(row, k / span_size, reinterpret_cast<RoundedSpan*>(to));
  }

  void multiply(const EncodedRows& x, int64_t strip, StripSums* sums) const override {
    of_type_.multiply(x, address(strip), blocks(), sums);
  }

  void decode(int64_t column, float* to) const override {
    const auto* packed = reinterpret_cast<const Packed*>(address(column / strip_columns));
    for (int64_t index = 0; index < blocks(); ++index) {
      decode_block(packed[index], column % strip_columns, to + index * Block::size);
    }
  }

 private:
  using Packed = PackedBlock<Block>;

  [[nodiscard]] int64_t blocks() const { return k / Block::size; }

  void pack_strip(std::span<const char* const> rows, std::byte* strip) const {
    // The hardware cannot follow 64 rows at once, so each is read a few cache lines at a time.
    constexpr int64_t run = 256 / Block::size;
    auto* packed = reinterpret_cast<Packed*>(strip);
    for (int64_t first = 0; first < blocks(); first += run) {
      const int64_t end = std::min(first + run, blocks());
      for (int column = 0; column < std::ssize(rows); ++column) {
        prefetch_bytes(reinterpret_cast<const std::byte*>(rows[column]) + end * sizeof(Block),
                       std::min(run, blocks() - end) * sizeof(Block));
        for (int64_t index = first; index < end; ++index) {
          Block block;
          std::memcpy(&block, rows[column] + index * sizeof(block), sizeof(block));
          pack_block(block, packed[index], column);
        }
      }
    }
  }

  const BlockKernels& of_type_;
};

}  // namespace

std::unique_ptr<Weights> pack_quantized(const StoredWeights& stored, const Kernels& kernels) {
  std::unique_ptr<Weights> packed;
  for_each_block([&]<class Block>(std::string_view name) {
    if (name == stored.type->name) {
      packed = std::make_unique<QuantizedWeights<Block>>(stored, kernels);
    }
  });
  return packed;
}

}  // namespace tw::cpu
