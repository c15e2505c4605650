// Stands in for TileLoader where an operand is not aligned, and reads it element by element.
//
// That takes many more instructions, but saves a copy of the operand, which for a product that
// memory limits would treble the time. Elements wait in registers for one step, to hide their
// loads.
#pragma once

#include "portable/shared_tile.h"

namespace tw {

template <class T, class Tile, int threads>
class TileGatherer {
 public:
  TW_INLINE TileGatherer(const Matrix& operand, int rows, const Position& corner, int k_end) {
    const int row = corner.row + (Tile::k_major ? line() : element());
    const int k = corner.column + (Tile::k_major ? element() : line());
    from_ =
        static_cast<const T*>(operand.data) + operand.offset(corner.outer, corner.inner, row, k);
    pass_bytes_ =
        (Tile::k_major ? operand.row_stride : operand.column_stride) * lines_per_pass * sizeof(T);
    step_bytes_ = operand.column_stride * depth * sizeof(T);
    rows_left_ = rows - row;
    k_left_ = k_end - k;
    load();
  }

  template <bool /*whole*/>
  TW_INLINE void start_next(const Tile& tile) {
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      const int skip = pass * lines_per_pass;
      const uint32_t to = Tile::k_major ? tile.address(skip, 0, line(), element())
                                        : tile.address(0, skip, element(), line());
      *reinterpret_cast<T*>(shared_pointer(to)) = elements_[pass];
    }
    load();
  }

 private:
  static constexpr int length = Tile::line_bytes / sizeof(T);
  static constexpr int depth = Tile::k_major ? length : Tile::lines;
  static constexpr int lines_per_pass = threads / length;
  static constexpr int passes = Tile::lines / lines_per_pass;
  static_assert(threads % length == 0 && Tile::lines % lines_per_pass == 0);

  static TW_INLINE int line() {
    return thread_index() / length;
  }
  static TW_INLINE int element() {
    return thread_index() % length;
  }

  TW_INLINE void load() {
    const int lines_left = Tile::k_major ? rows_left_ : k_left_;
    const int lines = (Tile::k_major ? k_left_ : rows_left_) > 0 ? lines_left : 0;
    const T* from = from_;
#pragma unroll
    for (int pass = 0; pass < passes; ++pass, from = step_global(from, pass_bytes_)) {
      elements_[pass] = pass * lines_per_pass < lines ? *from : T{};
    }
    from_ = step_global(from_, step_bytes_);
    k_left_ -= depth;
  }

  const T* from_;
  int64_t pass_bytes_;
  int64_t step_bytes_;
  int rows_left_;
  int k_left_;
  T elements_[passes];
};

}  // namespace tw
