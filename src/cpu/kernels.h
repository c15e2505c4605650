// What a port to one instruction set gives the loops above it.
//
// Everything is counted in 32-bit words. A word holds the `group` neighbours along K that one lane
// multiplies in one instruction: an f32, two bf16 or four i8. A sum, f32 or i32, is a word too, so
// one set of loops and block sizes serves every type. Operands come in two layouts:
//
//   rows     [line][word]   A: a micro-kernel broadcasts single words of it, so a matrix that is
//                           contiguous along K needs no copy
//   panel    [word][line]   B: a micro-kernel loads up to `nr` lines of it as whole vectors
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <span>
#include <string_view>

#include "common/matrix.h"
#include "core/dtype.h"
#include "cpu/prefetcher.h"

namespace tw::cpu {

using Word = uint32_t;
inline constexpr int64_t word_bytes = sizeof(Word);

// In integers, as a matrix with no K may be null.
inline std::byte* address_of(const Matrix& matrix, int64_t row, int64_t column) {
  return reinterpret_cast<std::byte*>(reinterpret_cast<intptr_t>(matrix.data) +
                                      matrix.offset(0, 0, row, column) * info(matrix.dtype).size);
}

// Rows of A or columns of B in the caller's memory. Strides and depth count elements.
struct Lines {
  const std::byte* data = nullptr;
  int64_t line_stride = 0;
  int64_t depth_stride = 0;
  int64_t count = 0;
  int64_t depth = 0;
};

// A matrix of words whose rows are contiguous. They need not be aligned, so `stride` is in bytes.
template <class Byte>
struct BasicWords {
  Byte* data = nullptr;
  int64_t stride = 0;

  [[nodiscard]] BasicWords from(int64_t row, int64_t column) const {
    return {data + row * stride + column * word_bytes, stride};
  }
  // NOLINTNEXTLINE(google-explicit-constructor): as a pointer converts to a pointer to const.
  operator BasicWords<const std::byte>() const { return {data, stride}; }
};
using Words = BasicWords<std::byte>;
using ConstWords = BasicWords<const std::byte>;

// sums = a * b + earlier, for one tile of registers.
struct Tile {
  ConstWords a;  // as rows
  ConstWords b;  // as a panel
  int64_t words = 0;
  const int32_t* offsets = nullptr;  // if not null, where each row's sums start from
  ConstWords earlier;                // if its data is not null; may be `sums`
  Words sums;

  // Not for a kernel that packs or takes dots: this many tiles lie one below the other. With a
  // short K, a call for each would take as long as its arithmetic.
  int64_t count = 1;

  // For Kernels::multiply alone: K may be several runs of `words`, which follow each other in B and
  // lie `run_step` bytes apart in A.
  int64_t runs = 1;
  int64_t run_step = 0;
};

// A finished block of sums, and its place in the output.
struct Sums {
  ConstWords words;
  DType dtype = DType::f32;
  int64_t row = 0;
  int64_t column = 0;
  int64_t rows = 0;
  int64_t columns = 0;
};

// sums[row] = the sum over i of a[row], moved by offsets[i] bytes, times b[i]: f32, lane by lane.
struct LaneRows {
  ConstWords a;
  std::span<const int64_t> offsets;
  ConstWords b;
  int64_t rows = 0;
  int64_t words = 0;  // in each row: a multiple of lane_vectors vectors
  Words sums;
  bool adds = false;  // to what `sums` holds
};

inline constexpr int lane_vectors = 2;
inline constexpr int max_tile_rows = 8;
inline constexpr int max_tile_vectors = 4;
inline constexpr int max_dot_rows = 4;
inline constexpr int max_f64_depth = 128;

// A port's block sizes, under BLIS's names.
struct BlockSizes {
  int lanes = 0;                              // words in a vector
  int nr = 0;                                 // lines in a full panel
  std::array<int, max_tile_vectors> mr = {};  // rows in a tile of 1, 2, ... vectors
  int dot_lines = 0;                          // lines of B in a tile of dot products
  int kc = 0;                                 // kc words of nc lines fill half of the L2 cache
  int nc = 0;

  // Words between two steps of the prefetcher. A narrow tile needs more of them to hide a step.
  [[nodiscard]] constexpr int words_per_step(int64_t vectors) const {
    return 2 * vectors * lanes <= nr ? 4 : 2;
  }
};

struct SoftmaxKernels;
struct StreamKernels;

// The kernels for one operand type on one instruction set.
struct Kernels {
  using Pack = void (*)(const Lines& from, Words to);
  using Multiply = void (*)(const Tile& tile, Prefetcher& ahead);
  using MultiplyAndPack = void (*)(const Tile& tile, std::byte* panel, Prefetcher& ahead);
  using Dot = void (*)(const Tile& tile, const Lines& b, int64_t ahead);

  std::string_view name;  // the family, then the instruction: "avx512 bf16"
  bool (*is_available)() = nullptr;
  DType dtype = DType::f32;
  int group = 1;
  bool widens = false;  // whether elements take more room in words than in memory
  BlockSizes sizes;

  // Both pad with zeros to whole vectors: rows along K, a panel across its lines. A panel's words
  // are written in order, so those of a narrow one may overwrite each other's padding.
  Pack pack_rows = nullptr;
  Pack pack_panel = nullptr;

  // Null, unless the instruction takes B as unsigned. Then panels hold b + 128, and this finds the
  // Tile::offsets that take it off again.
  void (*find_offsets)(ConstWords a, int64_t rows, int64_t words, int32_t* offsets) = nullptr;

  // By vectors - 1, then rows - 1.
  std::array<std::array<Multiply, max_tile_rows>, max_tile_vectors> multiply = {};

  // By rows - 1, for a dense panel that is half a vector wide. Null if `dot` covers as many lines.
  std::array<Multiply, max_tile_rows> multiply_half = {};

  // By rows - 1. Here Tile::b is unpacked: rows of `nr` elements, `group` rows to a word. They are
  // left as a dense panel for the tiles below.
  std::array<MultiplyAndPack, max_tile_rows> multiply_and_pack = {};

  // By rows - 1. Takes packed rows, and in place of Tile::b up to `dot_lines` unpacked lines that
  // are contiguous along K. It prefetches `ahead` bytes past all that it reads of those.
  std::array<Dot, max_dot_rows> dot = {};

  // Applies the epilogue and writes the output. May read up to a vector past a row of sums.
  void (*finish)(const Epilogue& epilogue, const Sums& sums) = nullptr;

  // f64, served by the ports' f32 kernels: sums = a * b, or sums += a * b. b has at most nr / 2
  // lines, and a depth of at most max_f64_depth. The rows of `sums` have room for nr / 2 doubles.
  void (*multiply_f64)(const Lines& a, const Lines& b, Words sums, bool adds) = nullptr;

  void (*multiply_lanes)(const LaneRows& rows) = nullptr;

  // Attention's own steps. Null for an integer type.
  const SoftmaxKernels* softmax = nullptr;
  const StreamKernels* streams = nullptr;

  [[nodiscard]] std::string_view family() const { return name.substr(0, name.find(' ')); }
  [[nodiscard]] bool goes_by(std::string_view wanted) const {
    return wanted.empty() || wanted == name || wanted == family();
  }

  // `group` is a power of two, and a division would show in the time of a tiny call.
  [[nodiscard]] int64_t words_in(int64_t depth) const {
    return (depth + group - 1) >> std::countr_zero(static_cast<unsigned>(group));
  }
  [[nodiscard]] int64_t vectors_in(int64_t words) const {
    return (words + sizes.lanes - 1) >> std::countr_zero(static_cast<unsigned>(sizes.lanes));
  }
  [[nodiscard]] int64_t padded(int64_t words) const { return vectors_in(words) * sizes.lanes; }
};

}  // namespace tw::cpu
