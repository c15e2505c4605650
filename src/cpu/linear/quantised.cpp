// Weights in blocks of any quantised type.
#include <algorithm>

#include "cpu/linear/repack.h"
#include "cpu/linear/weights.h"

namespace tw::cpu {
namespace {

template <class Block>
void pack_strip(std::span<const char* const> rows, int64_t blocks, std::byte* strip) {
  // The hardware cannot follow 64 rows at once, so each is read a few cache lines at a time.
  constexpr int64_t run = 256 / Block::size;
  auto* packed = reinterpret_cast<PackedBlock<Block>*>(strip);
  for (int64_t first = 0; first < blocks; first += run) {
    for (int column = 0; column < std::ssize(rows); ++column) {
      for (int64_t index = first; index < std::min(first + run, blocks); ++index) {
        Block block;
        std::memcpy(&block, rows[column] + index * sizeof(block), sizeof(block));
        pack_block(block, packed[index], column);
      }
    }
  }
}

template <class Block>
void decode_column(const std::byte* strip, int64_t blocks, int column, float* to) {
  for (const auto& block : std::span(reinterpret_cast<const PackedBlock<Block>*>(strip), blocks)) {
    for (int group = 0; group < block.groups; ++group) {
      const float scale = read_factor(block, column, 0, group);
      const float offset = Block::has_offsets ? read_factor(block, column, 1, group) : 0;
      for (int i = group * Block::group; i < (group + 1) * Block::group; ++i) {
        *to++ = scale * read_level(block, column, i) + offset;
      }
    }
  }
}

class QuantisedWeights final : public Weights {
 public:
  template <class Block>
  QuantisedWeights(const StoredWeights& stored, const Kernels& packer, const BlockKernels& of_type,
                   std::type_identity<Block> /*block*/)
      : Weights(stored, packer, sizes_of<Block>(of_type)),
        of_type_(of_type),
        decode_(decode_column<Block>),
        spans_(PackedBlock<Block>::spans) {
    pack_strips(stored, [this](std::span<const char* const> rows, std::byte* strip) {
      pack_strip<Block>(rows, blocks, strip);
    });
  }

  void encode(const float* row, std::byte* to) const override {
    of_type_.round(row, blocks * spans_, reinterpret_cast<RoundedSpan*>(to));
  }

  void stream(const std::byte* x, int64_t strip, StripSums& sums) const override {
    of_type_.stream(reinterpret_cast<const RoundedSpan*>(x), address(strip), blocks, sums);
  }

  const std::byte* unpack(const Slice& slice, std::byte* buffer) const override {
    of_type_.unpack(address(slice.strip, slice.first), slice.count, buffer);
    return buffer;
  }

  void multiply(const Rows& x, const std::byte* unpacked, int64_t block_count, StripSums* sums,
                Prefetcher& ahead) const override {
    int64_t row = 0;
    for (const auto& [rows, run] : of_type_.multiply) {
      for (; row + rows <= x.count; row += rows) {
        run({x.data + row * x.stride, x.stride, unpacked, block_count * spans_, sums + row}, ahead);
      }
    }
  }

  void decode(int64_t column, float* to) const override {
    decode_(address(column / strip_columns), blocks, column % strip_columns, to);
  }

 private:
  template <class Block>
  static Sizes sizes_of(const BlockKernels& of_type) {
    using Packed = PackedBlock<Block>;
    return {
        .block = Block::size,
        .packed_bytes = sizeof(Packed),
        .unpacked_bytes = Packed::groups * sizeof(UnpackedGroup<Block::group, Block::has_offsets>),
        .encoded_bytes = Packed::spans * sizeof(RoundedSpan),
        .tile_rows = of_type.multiply[0].rows,
        .prefetch_steps = Packed::spans * of_type.steps_per_span};
  }

  const BlockKernels& of_type_;
  void (*decode_)(const std::byte* strip, int64_t blocks, int column, float* to);
  int64_t spans_;  // in a block
};

}  // namespace

std::unique_ptr<Weights> pack_quantised(const StoredWeights& stored, const Kernels& kernels) {
  const auto& all = linear_kernels_for(kernels).blocks;
  std::unique_ptr<Weights> packed;
  for_each_block([&]<class Block>(std::string_view name) {
    if (name == stored.type->name) {
      const BlockKernels& of_type = *std::ranges::find(all, name, &BlockKernels::type);
      packed =
          std::make_unique<QuantisedWeights>(stored, kernels, of_type, std::type_identity<Block>());
    }
  });
  return packed;
}

}  // namespace tw::cpu
