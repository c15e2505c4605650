// MatrixStep on NVIDIA: 16 x 16 sums over 32 bytes of K, as two mma.sync instructions.
#pragma once

namespace tw {

struct TF32Bits;

template <class SumType, int depth>
struct MmaStep {
  static constexpr bool exists = true;
  static constexpr int m = 16;
  static constexpr int n = 16;
  static constexpr int k = depth;
  static constexpr int sum_count = 8;
  static constexpr int row_slots = 2;
  static constexpr int row_run = 2;
  static constexpr bool sums_are_fragments = true;
  using Sum = SumType;
  using Fragment = Vector<uint32_t, 4>;

  // A fragment is four blocks of 8 rows by 16 bytes, and eight lanes give the rows of each.
  // The instruction takes A's blocks down the rows first, and B's along K first.
  template <class Tile>
  static TW_INLINE Fragment load_a(const Tile& tile, int row, int first_k) {
    return load(tile, row, first_k, lane_index() / 8 % 2 * 8, lane_index() / 16 * (k / 2));
  }

  template <class Tile>
  static TW_INLINE Fragment load_b(const Tile& tile, int column, int first_k) {
    return load(tile, column, first_k, lane_index() / 16 * 8, lane_index() / 8 % 2 * (k / 2));
  }

  static TW_INLINE int row(int index) { return lane_index() / 4 + index / 2 % 2 * 8; }
  static TW_INLINE int column(int index) { return lane_index() % 4 * 2 + column_offset(index); }
  static TW_INLINE int column_offset(int index) { return index / 4 * 8 + index % 2; }

 private:
  template <class Tile>
  static TW_INLINE Fragment load(const Tile& tile, int row, int first_k, int block_row,
                                 int block_k) {
    Fragment f;
    if constexpr (Tile::k_major) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3])
                   : "r"(tile.address(row, first_k, block_row + lane_index() % 8, block_k)));
    } else {
      static_assert(k == 16, "only 16-bit elements can be transposed as they load");
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3])
                   : "r"(tile.address(row, first_k, block_row, block_k + lane_index() % 8)));
    }
    return f;
  }
};

#define TW_MMA_STEP(T, SumType, depth, constraint, shape_and_types)                                \
  template <>                                                                                      \
  struct MatrixStep<T> : MmaStep<SumType, depth> {                                                 \
    static TW_INLINE void multiply(Sum (&sums)[8], const Fragment& a, const Fragment& b) {         \
      for (int half = 0; half < 2; ++half) {                                                       \
        Sum* d = sums + 4 * half;                                                                  \
        asm("mma.sync.aligned." shape_and_types                                                    \
            " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                     \
            : constraint(d[0]), constraint(d[1]), constraint(d[2]), constraint(d[3])               \
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[2 * half]), "r"(b[2 * half + 1])); \
      }                                                                                            \
    }                                                                                              \
  }

TW_MMA_STEP(F16, float, 16, "+f", "m16n8k16.row.col.f32.f16.f16.f32");
TW_MMA_STEP(BF16, float, 16, "+f", "m16n8k16.row.col.f32.bf16.bf16.f32");
TW_MMA_STEP(TF32Bits, float, 8, "+f", "m16n8k8.row.col.f32.tf32.tf32.f32");
TW_MMA_STEP(int8_t, int32_t, 32, "+r", "m16n8k32.row.col.s32.s8.s8.s32");

#undef TW_MMA_STEP

// No instruction loads fragments of f64, so each lane reads its own two elements: of rows i and
// i + 8, at the same K. A deeper step would leave too few registers for the largest tile.
template <>
struct MatrixStep<double> {
  static constexpr bool exists = true;
  static constexpr int m = 16;
  static constexpr int n = 16;
  static constexpr int k = 4;
  static constexpr int sum_count = 8;
  using Sum = double;
  using Fragment = Vector<double, 2>;

  template <class Tile>
  static TW_INLINE Fragment load_a(const Tile& tile, int first_row, int first_k) {
    const auto read = [&](int row) {
      return tile.template read<1>(first_row, first_k, spread(row), lane_index() % 4)[0];
    };
    return {read(lane_index() / 4), read(lane_index() / 4 + 8)};
  }

  template <class Tile>
  static TW_INLINE Fragment load_b(const Tile& tile, int first_column, int first_k) {
    return load_a(tile, first_column, first_k);
  }

  static TW_INLINE void multiply(double (&sums)[sum_count], const Fragment& a, const Fragment& b) {
    for (int half = 0; half < 2; ++half) {
      double* d = sums + 4 * half;
#if __CUDA_ARCH__ >= 900
      asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64"
          " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
          : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3])
          : "d"(a[0]), "d"(a[1]), "d"(b[half]));
#else
      for (int index = 0; index < 2; ++index) {
        asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+d"(d[2 * index]), "+d"(d[2 * index + 1])
            : "d"(a[index]), "d"(b[half]));
      }
#endif
    }
  }

  static TW_INLINE int row(int index) {
    return spread(lane_index() / 4 + index / 2 % 2 * 8);
  }
  static TW_INLINE int column(int index) {
    return spread(lane_index() % 4 * 2 + index / 4 * 8 + index % 2);
  }

 private:
  // The row of the tile that stands for one of the instruction's. Half a warp reads four rows at
  // once, and 0, 3, 12 and 15 lie in different banks whichever axis is contiguous.
  static TW_INLINE int spread(int row) {
    return (row & 1) * 3 ^ (row & 2) * 6 ^ (row & 12) / 2;
  }
};

}  // namespace tw
