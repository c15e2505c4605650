// wgmma: four warps add a 64-row tile of A times a tile of B, over 32 bytes of K, to sums in their
// registers. It runs in the background and reads B from shared memory, and A from there or
// from registers.
#pragma once

#include "common/formats.h"
#include "common/gemm_config.h"
#include "hopper/e4m3.h"

namespace tw::hopper {

constexpr int warpgroup_rows = 64;
constexpr int wgmma_k_bytes = 32;

// Types that only wgmma knows: f32 whose low 13 bits it ignores, and FP8 that differs from A to B.
struct TF32 {
  uint32_t bits;
};

template <class A, class B>
struct Mixed {
  uint8_t bits;
};

// Says where an operand lies in shared memory, as TMA left it: in swizzled lines of 128 bytes. If K
// is contiguous, a line is part of a row. If not, it is 64 rows at one K. Either way `lines` of
// them make a block, and the next block goes on along the contiguous axis.
template <bool k_major, int lines>
struct Descriptor {
  uint32_t address;

  // `row` is a multiple of 64, and `step` counts wgmmas along K.
  TW_INLINE uint64_t at(int row, int step) const {
    constexpr uint32_t block_bytes = lines * row_bytes;
    const uint32_t offset =
        k_major ? row * row_bytes + step / 4 * block_bytes + step % 4 * wgmma_k_bytes
                : row / 64 * block_bytes + step * 16 * row_bytes;
    // The address and two strides count 16-byte units: between blocks, and between eights of lines.
    constexpr uint64_t swizzle_128 = uint64_t{1} << 62;
    const uint32_t low = (address & 0x3ffffU) / 16 + (offset / 16 + (block_bytes / 16 << 16));
    return swizzle_128 | uint64_t{8 * row_bytes / 16} << 32 | low;
  }
};

// Comes before the first wgmma of a group.
TW_INLINE void open_wgmma_group() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

TW_INLINE void close_wgmma_group() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int pending>
TW_INLINE void wait_for_wgmma() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory");
}

// Inline assembly must list every register. Each width's list extends the one before.
// clang-format off
#define TW_SUMS_8 "%3, %4, %5, %6"
#define TW_SUMS_16 TW_SUMS_8 ", %7, %8, %9, %10"
#define TW_SUMS_32 TW_SUMS_16 ", %11, %12, %13, %14, %15, %16, %17, %18"
#define TW_SUMS_64 TW_SUMS_32 ", %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34"
#define TW_SUMS_128 TW_SUMS_64 ", %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, " \
  "%52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65, %66"
#define TW_SUMS_192 TW_SUMS_128 ", %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, " \
  "%84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98"
#define TW_SUMS_256 TW_SUMS_192 ", %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, " \
  "%113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, " \
  "%127, %128, %129, %130"
#define TW_SUMS_72 TW_SUMS_64 ", %35, %36, %37, %38"
#define TW_SUMS_136 TW_SUMS_128 ", %67, %68, %69, %70"
#define TW_BIND_8(i) "+r"(bits[i]), "+r"(bits[(i) + 1]), "+r"(bits[(i) + 2]), "+r"(bits[(i) + 3])
#define TW_BIND_16(i) TW_BIND_8(i), TW_BIND_8((i) + 4)
#define TW_BIND_32(i) TW_BIND_16(i), TW_BIND_16((i) + 8)
#define TW_BIND_64(i) TW_BIND_32(i), TW_BIND_32((i) + 16)
#define TW_BIND_72(i) TW_BIND_64(i), TW_BIND_8((i) + 32)
#define TW_BIND_128(i) TW_BIND_64(i), TW_BIND_64((i) + 32)
#define TW_BIND_136(i) TW_BIND_128(i), TW_BIND_8((i) + 64)
#define TW_BIND_192(i) TW_BIND_128(i), TW_BIND_64((i) + 64)
#define TW_BIND_256(i) TW_BIND_128(i), TW_BIND_128((i) + 64)

#define TW_WGMMA_OF(width, types, a_operand, options)                                           \
  asm volatile("{ .reg .pred add; setp.ne.b32 add, %2, 0;"                                      \
               "wgmma.mma_async.sync.aligned.m64n" #width types                                 \
               " {" TW_SUMS_##width "}, " a_operand ", %1, add" options "; }"                   \
               : "+l"(a), "+l"(b), "+r"(add), TW_BIND_##width(0)                                \
               : "n"(a_k_major ? 0 : 1), "n"(b_k_major ? 0 : 1),                                \
                 "r"(fragment[0]), "r"(fragment[1]), "r"(fragment[2]), "r"(fragment[3]))

#define TW_WGMMA_OF_TYPE(width, a_operand, transposes)                                          \
  if constexpr (same_type<T, BF16>) {                                                           \
    TW_WGMMA_OF(width, "k16.f32.bf16.bf16", a_operand, ", 1, 1, " transposes);                  \
  } else if constexpr (same_type<T, F16>) {                                                     \
    TW_WGMMA_OF(width, "k16.f32.f16.f16", a_operand, ", 1, 1, " transposes);                    \
  } else if constexpr (same_type<T, E4M3>) {                                                    \
    TW_WGMMA_OF(width, "k32.f32.e4m3.e4m3", a_operand, ", 1, 1");                               \
  } else if constexpr (same_type<T, E5M2>) {                                                    \
    TW_WGMMA_OF(width, "k32.f32.e5m2.e5m2", a_operand, ", 1, 1");                               \
  } else if constexpr (same_type<T, Mixed<E4M3, E5M2>>) {                                       \
    TW_WGMMA_OF(width, "k32.f32.e4m3.e5m2", a_operand, ", 1, 1");                               \
  } else if constexpr (same_type<T, Mixed<E5M2, E4M3>>) {                                       \
    TW_WGMMA_OF(width, "k32.f32.e5m2.e4m3", a_operand, ", 1, 1");                               \
  } else if constexpr (same_type<T, TF32>) {                                                    \
    TW_WGMMA_OF(width, "k8.f32.tf32.tf32", a_operand, ", 1, 1");                                \
  } else {                                                                                      \
    TW_WGMMA_OF(width, "k32.s32.s8.s8", a_operand, "");                                         \
  }

// The strings name the operands that follow the sums.
#define TW_WGMMA(width, transpose_a, transpose_b, a_registers)                                  \
  if constexpr (columns == (width) && in_registers) {                                           \
    TW_WGMMA_OF_TYPE(width, a_registers, transpose_b)                                           \
  } else if constexpr (columns == (width)) {                                                    \
    TW_WGMMA_OF_TYPE(width, "%0", transpose_a ", " transpose_b)                                 \
  }
// clang-format on

// A warpgroup's 64 x `columns` sums. A warp has 16 rows. Of each group of 8 columns a lane has four
// sums: two neighbours from column(group) on, in row(0) and then in row(1).
template <class T, int columns>
struct WgmmaSums {
  using Sum = SumOf<T>;

  uint32_t bits[columns / 2];

  // Starts sums = a * b, or sums += a * b if `add` is not 0.
  template <bool a_k_major, bool b_k_major>
  TW_INLINE void multiply(uint64_t a, uint64_t b, int add) {
    issue<false, a_k_major, b_k_major>(a, {}, b, add);
  }

  template <bool b_k_major>
  TW_INLINE void multiply(const Vector<uint32_t, 4>& a, uint64_t b, int add) {
    issue<true, true, b_k_major>(0, a, b, add);
  }

  // Follows the wait for the last wgmma, so that the compiler reads no sum before it.
  TW_INLINE void settle() {
#pragma unroll
    for (int index = 0; index < columns / 2; ++index) {
      asm volatile("" : "+r"(bits[index]));
    }
  }

  TW_INLINE Vector<Sum, 4> group(int index) const {
    return {bit_cast<Sum>(bits[4 * index]), bit_cast<Sum>(bits[4 * index + 1]),
            bit_cast<Sum>(bits[4 * index + 2]), bit_cast<Sum>(bits[4 * index + 3])};
  }
  static TW_INLINE int row(int half) {
    return 8 * half + lane_index() / 4;
  }
  static TW_INLINE int column(int group) {
    return 8 * group + lane_index() % 4 * 2;
  }

 private:
  template <bool in_registers, bool a_k_major, bool b_k_major>
  TW_INLINE void issue(uint64_t a, const Vector<uint32_t, 4>& fragment, uint64_t b, int add) {
    static_assert(sizeof(T) == 2 || (a_k_major && b_k_major),
                  "only 16-bit types can be transposed");
    TW_WGMMA(8, "%7", "%8", "{%9, %10, %11, %12}")
    TW_WGMMA(16, "%11", "%12", "{%13, %14, %15, %16}")
    TW_WGMMA(32, "%19", "%20", "{%21, %22, %23, %24}")
    TW_WGMMA(64, "%35", "%36", "{%37, %38, %39, %40}")
    TW_WGMMA(72, "%39", "%40", "{%41, %42, %43, %44}")
    TW_WGMMA(128, "%67", "%68", "{%69, %70, %71, %72}")
    TW_WGMMA(136, "%71", "%72", "{%73, %74, %75, %76}")
    TW_WGMMA(192, "%99", "%100", "{%101, %102, %103, %104}")
    TW_WGMMA(256, "%131", "%132", "{%133, %134, %135, %136}")
  }
};

}  // namespace tw::hopper
