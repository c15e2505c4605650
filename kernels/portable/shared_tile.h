// A tile of an operand in shared memory, and its copy from global memory.
#pragma once

#include "common/arithmetic.h"
#include "common/matrix.h"
#include "common/tile_grid.h"

namespace tw {

constexpr int chunk_bytes = 16;

// The byte offset of a place in lines of `line_bytes`. Each line's 16-byte chunks are permuted so
// that the same chunk of eight lines in a row falls in eight different bank groups. With lines of
// 128 bytes this is TMA's swizzle.
template <int line_bytes>
TW_INLINE uint32_t swizzled(uint32_t line, uint32_t byte) {
  constexpr uint32_t chunks = smaller(line_bytes / chunk_bytes, 8);
  return line * line_bytes + (byte ^ (line / (8 / chunks) % chunks * chunk_bytes));
}

// `rows` x `depth` elements, stored in lines along the axis that is contiguous in global memory.
template <class T, int rows, int depth, bool is_k_major>
struct SharedTile {
  static constexpr bool k_major = is_k_major;
  static constexpr int lines = k_major ? rows : depth;
  static constexpr int line_bytes = (k_major ? depth : rows) * sizeof(T);
  static constexpr int bytes = lines * line_bytes;

  char* data;

  TW_INLINE const T* at(int row, int k) const {
    const uint32_t offset =
        swizzled<line_bytes>(k_major ? row : k, (k_major ? k : row) * sizeof(T));
    return reinterpret_cast<const T*>(data + offset);
  }

  // `k` is a multiple of `count`.
  template <int count>
  TW_INLINE Vector<T, count> read_along_k(int row, int k) const {
    constexpr int piece = k_major ? smaller<int>(count, chunk_bytes / sizeof(T)) : 1;
    Vector<Vector<T, piece>, count / piece> pieces;
#pragma unroll
    for (int index = 0; index < count / piece; ++index) {
      pieces[index] = *reinterpret_cast<const Vector<T, piece>*>(at(row, k + index * piece));
    }
    return bit_cast<Vector<T, count>>(pieces);
  }
};

// Copies one tile after another along K, with zeros past the operand's edges. The operand's address
// and strides are multiples of 16 bytes.
template <class T, class Tile, int threads>
class TileLoader {
 public:
  // `operand` is [rows, K], and is read from `corner` up to column `k_end`.
  TW_INLINE TileLoader(const Matrix& operand, int rows, const Position& corner, int k_end) {
    const int row = corner.row + (Tile::k_major ? line() : element());
    const int k = corner.column + (Tile::k_major ? element() : line());
    from_ =
        static_cast<const T*>(operand.data) + operand.offset(corner.outer, corner.inner, row, k);
    pitch_ = Tile::k_major ? operand.row_stride : operand.column_stride;
    rows_left_ = rows - row;
    k_left_ = k_end - k;
  }

  TW_INLINE void start_next(const Tile& tile) {
    const int lines_left = Tile::k_major ? rows_left_ : k_left_;
    const int elements_left = Tile::k_major ? k_left_ : rows_left_;
    const int bytes = larger(smaller(elements_left, chunk_elements), 0) * sizeof(T);
#pragma unroll
    for (int skip = 0; skip < Tile::lines; skip += lines_per_pass) {
      if (skip + lines_per_pass <= Tile::lines || skip + line() < Tile::lines) {
        char* to = tile.data + swizzled<Tile::line_bytes>(skip + line(), element() * sizeof(T));
        start_copy(to, from_ + skip * pitch_, skip < lines_left ? bytes : 0);
      }
    }
    from_ += Tile::k_major ? depth : depth * pitch_;
    k_left_ -= depth;
  }

 private:
  static constexpr int chunk_elements = chunk_bytes / sizeof(T);
  static constexpr int chunks_per_line = Tile::line_bytes / chunk_bytes;
  static constexpr int lines_per_pass = threads / chunks_per_line;
  static constexpr int depth = Tile::k_major ? Tile::line_bytes / sizeof(T) : Tile::lines;
  static_assert(threads % chunks_per_line == 0);

  // Where this thread's first chunk lies in the tile.
  static TW_INLINE int line() {
    return thread_index() / chunks_per_line;
  }
  static TW_INLINE int element() {
    return thread_index() % chunks_per_line * chunk_elements;
  }

  const T* from_;
  int64_t pitch_;
  int rows_left_;
  int k_left_;
};

}  // namespace tw
