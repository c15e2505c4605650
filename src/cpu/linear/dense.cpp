// Weights in f32, f16 or bf16, multiplied by matmul's micro-kernels.
//
// A strip is one of their panels, 64 lines wide. As in a packed matmul, it holds elements where
// words would be wider, and then x stays in f32.
#include <cstring>

#include "cpu/linear/weights.h"

namespace tw::cpu {
namespace {

// Words of K that pass at a time. Their panel stays in the L1 cache for all the rows, and so short
// a row of additions keeps the error down. With few rows, the next piece must fit in there too.
constexpr int64_t max_piece_words = 128;
constexpr int64_t few_rows_piece_words = 32;

class DenseWeights final : public Weights {
 public:
  DenseWeights(const StoredWeights& stored, const Kernels& packer)
      : Weights(stored, packer, bytes_for(stored, packer)),
        words_(kernels.words_in(padded_k)),
        cell_bytes_(kernels.group * type.block_bytes),
        vectors_(kernels.vectors_in(kernels.sizes.nr)),
        tile_rows_(kernels.sizes.mr[vectors_ - 1]) {
    pack_strips(stored, [this](std::span<const char* const> rows, std::byte* strip) {
      return cell_bytes_ == word_bytes ? transpose<word_bytes>(rows, strip)
                                       : transpose<sizeof(F16)>(rows, strip);
    });
  }

  void encode(const float* row, std::byte* to) const override {
    store(row, padded_k, {to, kernels.widens ? DType::f32 : kernels.dtype, 0, 1});
  }

  void multiply(const EncodedRows& x, int64_t strip, StripSums* sums) const override {
    const int64_t piece_words = x.count <= 2 * tile_rows_ ? few_rows_piece_words : max_piece_words;
    const int64_t stride = strip_columns * cell_bytes_;
    const int64_t tiles = divide_up(x.count, tile_rows_) * (strip_columns / kernels.sizes.nr);
    Prefetcher ahead;
    for (int64_t word = 0; word < words_; word += piece_words) {
      const int64_t words = smaller(piece_words, words_ - word);
      const std::byte* piece = address(strip) + word * stride;
      ahead.aim(piece + piece_words * stride, 1, words * stride, 0, words * tiles);
      for (int64_t column = 0; column < strip_columns; column += kernels.sizes.nr) {
        const Words to = {reinterpret_cast<std::byte*>(&(*sums)[column]), sizeof(StripSums)};
        multiply_panel({.a = ConstWords{x.data, x.stride}.from(0, word),
                        .b = {piece + column * cell_bytes_, stride},
                        .words = words,
                        .earlier = to,
                        .sums = to},
                       x.count, ahead);
      }
    }
  }

  void decode(int64_t column, float* to) const override {
    const std::byte* from = address(column / strip_columns) + column % strip_columns * cell_bytes_;
    for (int64_t word = 0; word < words_; ++word, from += strip_columns * cell_bytes_) {
      type.decode(reinterpret_cast<const char*>(from), kernels.group, to + word * kernels.group);
    }
  }

 private:
  static Bytes bytes_for(const StoredWeights& stored, const Kernels& packer) {
    const int64_t depth = round_up(stored.k, span_size);
    return {.strip = stored.type->bytes_of(depth) * strip_columns,
            .encoded_row = packer.words_in(depth) * word_bytes};
  }

  // Takes `rows` rows down from the first tile, which widens the panel for the others if need be.
  void multiply_panel(Tile tile, int64_t rows, Prefetcher& ahead) const {
    alignas(cache_line) std::array<std::byte, max_piece_words * sizeof(StripSums)> widened;
    for (int64_t row = 0; row < rows; row += tile_rows_) {
      const int64_t count = smaller(tile_rows_, rows - row);
      for (int64_t next = tile_rows_; next < smaller(2 * tile_rows_, rows - row); ++next) {
        prefetch_bytes(tile.a.from(next, 0).data, tile.words * word_bytes);
      }
      if (row == 0 && kernels.widens) {
        kernels.multiply_and_pack[count - 1](tile, widened.data(), ahead);
        tile.b = {widened.data(), kernels.sizes.nr * word_bytes};
      } else {
        kernels.multiply[vectors_ - 1][count - 1](tile, ahead);
      }
      tile.a = tile.a.from(count, 0);
      tile.earlier = tile.sums = tile.sums.from(count, 0);
    }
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

  int64_t words_;       // along K
  int64_t cell_bytes_;  // that a strip holds for one word of one column
  int64_t vectors_;     // across a tile
  int64_t tile_rows_;
};

}  // namespace

std::unique_ptr<Weights> pack_dense(const StoredWeights& stored, const Kernels& kernels) {
  return std::make_unique<DenseWeights>(stored, kernels);
}

}  // namespace tw::cpu
