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

  uint32_t start;     // a shared_address
  int first_row = 0;  // rows count from here: the start of one warp's share

  // The address of (row + lane_row, k + lane_k), where the terms of each sum have no bit in common
  // and the first are known when compiling. Most of those then cost no instruction or register.
  TW_INLINE uint32_t address(int row, int k, int lane_row, int lane_k) const {
    constexpr uint32_t swizzled_bits = 127;
    const uint32_t known = place(row, k);
    return pinned(start + (place(first_row + lane_row, lane_k) ^ (known & swizzled_bits))) +
           (known & ~swizzled_bits);
  }

  // `count` elements from there on, along the contiguous axis and within one chunk.
  template <int count>
  TW_INLINE Vector<T, count> read(int row, int k, int lane_row, int lane_k) const {
    return *reinterpret_cast<Vector<T, count>*>(shared_pointer(address(row, k, lane_row, lane_k)));
  }

  static TW_INLINE uint32_t place(int row, int k) {
    return swizzled<line_bytes>(k_major ? row : k, (k_major ? k : row) * sizeof(T));
  }

  template <int count>
  TW_INLINE Vector<T, count> read_along_k(int row, int k, int lane_row, int lane_k) const {
    constexpr int piece = k_major ? smaller<int>(count, chunk_bytes / sizeof(T)) : 1;
    Vector<Vector<T, piece>, count / piece> pieces;
#pragma unroll
    for (int index = 0; index < count / piece; ++index) {
      pieces[index] = read<piece>(row, k + index * piece, lane_row, lane_k);
    }
    return bit_cast<Vector<T, count>>(pieces);
  }
};

// Which 16-byte chunks of a tile each thread copies: the same one of every `lines_per_pass` lines.
template <class T, class Tile, int threads>
struct TileChunks {
  static constexpr int elements = chunk_bytes / sizeof(T);
  static constexpr int chunks_per_line = Tile::line_bytes / chunk_bytes;
  static constexpr int lines_per_pass = threads / chunks_per_line;
  static constexpr int depth = Tile::k_major ? Tile::line_bytes / sizeof(T) : Tile::lines;
  static_assert(threads % chunks_per_line == 0);

  // Where this thread's first chunk lies in the tile.
  static TW_INLINE int line() { return thread_index() / chunks_per_line; }
  static TW_INLINE int element() { return thread_index() % chunks_per_line * elements; }

  // Of the chunk that is `skip` lines after that.
  static TW_INLINE bool has(int skip) {
    return skip + lines_per_pass <= Tile::lines || skip + line() < Tile::lines;
  }
  static TW_INLINE uint32_t address(const Tile& tile, int skip) {
    return Tile::k_major ? tile.address(skip, 0, line(), element())
                         : tile.address(0, skip, element(), line());
  }
};

// Copies one tile after another along K, with zeros past the operand's edges. The operand's address
// and strides are multiples of 16 bytes.
template <class T, class Tile, int threads>
class TileLoader {
 public:
  // `operand` is [rows, K], and is read from `corner` up to column `k_end`.
  TW_INLINE TileLoader(const Matrix& operand, int rows, const Position& corner, int k_end) {
    const int row = corner.row + (Tile::k_major ? Chunks::line() : Chunks::element());
    const int k = corner.column + (Tile::k_major ? Chunks::element() : Chunks::line());
    from_ =
        static_cast<const T*>(operand.data) + operand.offset(corner.outer, corner.inner, row, k);
    pitch_bytes_ = (Tile::k_major ? operand.row_stride : operand.column_stride) * sizeof(T);
    rows_left_ = rows - row;
    k_left_ = k_end - k;
  }

  // `whole` promises that the tile lies inside the operand.
  template <bool whole>
  TW_INLINE void start_next(const Tile& tile) {
    const int lines_left = Tile::k_major ? rows_left_ : k_left_;
    const int elements_left = Tile::k_major ? k_left_ : rows_left_;
    const int bytes = larger(smaller(elements_left, Chunks::elements), 0) * sizeof(T);
    const T* from = from_;
#pragma unroll
    for (int skip = 0; skip < Tile::lines; skip += Chunks::lines_per_pass) {
      if (Chunks::has(skip)) {
        const uint32_t to = Chunks::address(tile, skip);
        if constexpr (whole) {
          start_copy(to, from);
        } else {
          start_copy(to, from, skip < lines_left ? bytes : 0);
        }
      }
      from = step_global(from, Chunks::lines_per_pass * pitch_bytes_);
    }
    from_ = step_global(from_, Tile::k_major ? Tile::line_bytes : Chunks::depth * pitch_bytes_);
    k_left_ -= Chunks::depth;
  }

 private:
  using Chunks = TileChunks<T, Tile, threads>;

  const T* from_;
  int64_t pitch_bytes_;
  int rows_left_;
  int k_left_;
};

}  // namespace tw
