// Weights in f32, f16 or bf16, multiplied by matmul's micro-kernels.
//
// A strip is one of their panels, 64 lines wide. As in a packed matmul, it holds elements where
// words would be wider, and then x stays in f32.
#include <cstring>

#include "core/dtype.h"
#include "cpu/linear/weights.h"

namespace tw::cpu {
namespace {

constexpr int64_t panel_stride = strip_columns * word_bytes;

// The error of a sum grows with the number of terms that are added in a row.
constexpr int64_t max_chain = 128;

class DenseWeights final : public Weights {
 public:
  DenseWeights(const StoredWeights& stored, const Kernels& packer)
      : Weights(stored, packer, sizes_for(packer)) {
    pack_strips(stored, [this](std::span<const char* const> rows, std::byte* strip) {
      return cell_bytes() == word_bytes ? transpose<word_bytes>(rows, strip)
                                        : transpose<sizeof(F16)>(rows, strip);
    });
  }

  void encode(const float* row, std::byte* to) const override {
    const DType dtype = kernels.widens ? DType::f32 : kernels.dtype;
    store(row, blocks * span_size, {to, dtype, 0, 1});
  }

  void stream(const std::byte* x, int64_t strip, StripSums& sums) const override {
    constexpr int64_t chain = 32;  // short, so that the next one fits in L1 beside it
    alignas(cache_line) std::array<std::byte, chain * panel_stride> unused_copy;
    const int64_t stride = strip_columns * cell_bytes();
    const int64_t nr = kernels.sizes.nr;
    Prefetcher ahead;
    for (int64_t word = 0; word < words_in(blocks); word += chain) {
      const std::byte* from = address(strip) + word * stride;
      const int64_t words = smaller(chain, words_in(blocks) - word);
      ahead.aim(from + chain * stride, 1, words * stride, 0, words * strip_columns / nr);
      for (int64_t column = 0; column < strip_columns; column += nr) {
        const Words to = {reinterpret_cast<std::byte*>(&sums[column])};
        const Tile tile = {.a = {x + word * word_bytes},
                           .b = {from + column * cell_bytes(), stride},
                           .words = words,
                           .earlier = to,
                           .sums = to};
        if (kernels.widens) {
          kernels.multiply_and_pack[0](tile, unused_copy.data(), ahead);
        } else {
          widest_kernel(1)(tile, ahead);
        }
      }
    }
  }

  const std::byte* unpack(const Slice& slice, std::byte* buffer) const override {
    const std::byte* from = address(slice.strip, slice.first);
    if (!kernels.widens) {
      return from;
    }
    kernels.pack_panel({from, 1, strip_columns, strip_columns, slice.count * span_size},
                       {buffer, panel_stride});
    return buffer;
  }

  void multiply(const Rows& x, const std::byte* unpacked, int64_t block_count, StripSums* sums,
                Prefetcher& ahead) const override {
    const int64_t words = words_in(block_count);
    for (int64_t word = 0; word < words; word += max_chain) {
      for (int64_t column = 0; column < strip_columns; column += kernels.sizes.nr) {
        const Words to = {reinterpret_cast<std::byte*>(&(*sums)[column]), sizeof(StripSums)};
        widest_kernel(x.count)({.a = ConstWords{x.data, x.stride}.from(0, word),
                                .b = ConstWords{unpacked, panel_stride}.from(word, column),
                                .words = smaller(max_chain, words - word),
                                .earlier = to,
                                .sums = to},
                               ahead);
      }
    }
  }

  void decode(int64_t column, float* to) const override {
    const int64_t cell = cell_bytes();
    const std::byte* from = address(column / strip_columns) + column % strip_columns * cell;
    for (int64_t word = 0; word < words_in(blocks); ++word, from += strip_columns * cell) {
      type.decode(reinterpret_cast<const char*>(from), kernels.group, to + word * kernels.group);
    }
  }

 private:
  static Sizes sizes_for(const Kernels& kernels) {
    const BlockSizes& tile = kernels.sizes;
    const int64_t words = kernels.words_in(span_size);
    return {.block = span_size,
            .packed_bytes = span_size * strip_columns * info(kernels.dtype).size,
            .unpacked_bytes = words * panel_stride,
            .encoded_bytes = words * word_bytes,
            .tile_rows = tile.mr[tile.nr / tile.lanes - 1],
            .prefetch_steps = words * strip_columns / tile.nr};
  }

  // A cell is what a strip holds for one word of one column.
  [[nodiscard]] int64_t cell_bytes() const { return kernels.group * type.block_bytes; }
  [[nodiscard]] int64_t words_in(int64_t block_count) const {
    return kernels.words_in(block_count * span_size);
  }
  [[nodiscard]] Kernels::Multiply widest_kernel(int64_t rows) const {
    return kernels.multiply[kernels.vectors_in(kernels.sizes.nr) - 1][rows - 1];
  }

  template <int64_t cell>
  void transpose(std::span<const char* const> rows, std::byte* strip) const {
    constexpr int64_t piece = 2 * cache_line;  // of each row in turn
    const int64_t row_bytes = type.bytes_of(k);
    for (int64_t first = 0; first < row_bytes; first += piece) {
      const int64_t end = smaller(first + piece, row_bytes);
      std::byte* column = strip;
      for (const char* row : rows) {
        int64_t byte = first;
        for (; byte + cell <= end; byte += cell) {
          std::memcpy(column + byte * strip_columns, row + byte, cell);
        }
        if (byte < end) {  // half a word of bf16
          std::memcpy(column + byte * strip_columns, row + byte, sizeof(BF16));
        }
        column += cell;
      }
    }
  }
};

}  // namespace

std::unique_ptr<Weights> pack_dense(const StoredWeights& stored, const Kernels& kernels) {
  return std::make_unique<DenseWeights>(stored, kernels);
}

}  // namespace tw::cpu
