// The f64 product: one panel of B is copied into the L1 cache, and the rows of A pass in place.
#pragma once

#include "cpu/simd/elements.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

template <int rows, int vectors>
class F64Kernel {
 public:
  static void multiply(const Lines& a, const Lines& b, Words sums, bool adds) {
    alignas(cache_line) std::array<double, max_f64_depth * columns> panel;
    const auto* elements = reinterpret_cast<const double*>(b.data);
    for (int64_t k = 0; k < b.depth; ++k) {
      for (int64_t line = 0; line < columns; ++line) {
        panel[k * columns + line] =
            line < b.count ? elements[line * b.line_stride + k * b.depth_stride] : 0;
      }
    }
    for (int64_t row = 0; row < a.count; row += rows) {
      multiply_tile(a, row, panel.data(), sums, adds);
    }
  }

 private:
  static constexpr int width = lanes / 2;
  static constexpr int columns = vectors * width;
  using Doubles = Vec<double, width>;

  // A tile that reaches past the last row repeats it, and stores it once.
  static HWY_INLINE void multiply_tile(const Lines& a, int64_t first_row, const double* panel,
                                       Words sums, bool adds) {
    const Tag<double, width> tag;
    std::array<const double*, rows> lines;
    std::array<Doubles, rows * vectors> tile;
    tile.fill(hn::Zero(tag));
    TW_UNROLL
    for (int row = 0; row < rows; ++row) {
      lines[row] = reinterpret_cast<const double*>(a.data) +
                   smaller(first_row + row, a.count - 1) * a.line_stride;
    }
    for (int64_t k = 0; k < a.depth; ++k) {
      TW_UNROLL
      for (int row = 0; row < rows; ++row) {
        const Doubles element = hn::Set(tag, lines[row][k * a.depth_stride]);
        TW_UNROLL
        for (int vector = 0; vector < vectors; ++vector) {
          Doubles& sum = tile[row * vectors + vector];
          sum = hn::MulAdd(element, hn::Load(tag, panel + k * columns + vector * width), sum);
        }
      }
    }
    TW_UNROLL
    for (int row = 0; row < rows; ++row) {
      TW_UNROLL
      for (int vector = 0; vector < vectors; ++vector) {
        if (first_row + row < a.count) {
          std::byte* place = sums.from(first_row + row, vector * lanes).data;
          const Doubles sum = tile[row * vectors + vector];
          store_words(adds ? hn::Add(sum, load_words<double, width>(place)) : sum, place);
        }
      }
    }
  }
};

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
