// MatrixStep on AMD: 16 x 16 sums by MFMA on CDNA, and by WMMA from RDNA 3 on. GpuTarget tells the
// host which steps exist here.
//
// A lane reads at least 16 bytes of an operand at once, which keeps the swizzle of shared memory
// free of bank conflicts. Where an instruction takes fewer, a step is several of them. Each then
// gets places along K that are not consecutive, but the same ones of A and of B.
#pragma once

namespace tw {

template <class T, int count>
using Registers = T __attribute__((ext_vector_type(count)));

// Operands in the GPU's own FP8, which is FNUZ on gfx942 and else OCP, by their bits of exponent.
template <int a_exponent_bits, int b_exponent_bits>
struct NativeFp8 {
  uint8_t bits;
};

#if defined(__GFX11__)
constexpr int lane_groups_along_k = 1;  // both halves of a wave hold all of K
#else
constexpr int lane_groups_along_k = lane_count / 16;
#endif

// Lane i holds consecutive elements along K of row i % 16 of each operand, and sums of column
// i % 16. `Operand` is what one instruction takes from a lane.
template <int element_bytes, class Operand, class SumType>
struct WaveStep {
  static constexpr int operands = sizeof(Operand) < 16 ? 16 / sizeof(Operand) : 1;
  static constexpr int run = operands * sizeof(Operand) / element_bytes;

  static constexpr bool exists = true;
  static constexpr int m = 16;
  static constexpr int n = 16;
  static constexpr int k = run * lane_groups_along_k;
  static constexpr int sum_count = m * n / lane_count;
  static constexpr int row_slots = sum_count;
  static constexpr int row_run = 1;
  static constexpr bool sums_are_fragments = false;
  using Sum = SumType;
  using Sums = Registers<Sum, sum_count>;

  struct Fragment {
    Operand parts[operands];
  };

  template <class Tile>
  static TW_INLINE Fragment load_a(const Tile& tile, int row, int first_k) {
    return load(tile, row, first_k, spread(lane_index() % 16));
  }

  template <class Tile>
  static TW_INLINE Fragment load_b(const Tile& tile, int column, int first_k) {
    return load(tile, column, first_k, lane_index() % 16);
  }

  static TW_INLINE int row(int index) {
    constexpr bool groups_alternate = lane_groups_along_k == 1 || sizeof(Sum) == 8;
    const int group = lane_index() / 16;
    return spread(groups_alternate ? index * (lane_count / 16) + group : group * sum_count + index);
  }

  static TW_INLINE int column_offset(int /*index*/) { return 0; }
  static TW_INLINE int column(int /*index*/) { return lane_index() % 16; }

 private:
  // The row of the tile that stands for one of the instruction's. On CDNA neighbouring groups of
  // lanes have sums four rows apart, which would share banks of a Patch; two rows apart they do
  // not.
  static TW_INLINE int spread(int row) {
    return lane_count == 64 && sizeof(Sum) == 4 ? (row & 9) | (row & 4) / 2 | (row & 2) * 2 : row;
  }

  template <class Tile>
  static TW_INLINE Fragment load(const Tile& tile, int first_row, int first_k, int row) {
    const int lane_k = lane_index() / 16 * run % k;
    if constexpr (Tile::k_major || element_bytes != 2 || run != 8) {
      return bit_cast<Fragment>(tile.template read_along_k<run>(first_row, first_k, row, lane_k));
    } else {
      // Lines eight apart share their banks, so odd groups of lanes read their second half first.
      const int start = lane_index() / 16 % 2 * 4;
      const auto read = [&](int offset) {
        return bit_cast<uint64_t>(
            tile.template read_along_k<4>(first_row, first_k, row, lane_k + offset));
      };
      const uint64_t early = read(start);
      const uint64_t late = read(start ^ 4);
      return bit_cast<Fragment>(
          Vector<uint64_t, 2>{start == 0 ? early : late, start == 0 ? late : early});
    }
  }
};

// The rest of the arguments are an expression in the operands a and b and the sums c.
#define TW_WAVE_STEP(T, bytes, Word, words, SumType, ...)                              \
  template <>                                                                          \
  struct MatrixStep<T> : WaveStep<bytes, Registers<Word, words>, SumType> {            \
    static TW_INLINE void multiply(Sum (&sums)[sum_count], const Fragment& a_fragment, \
                                   const Fragment& b_fragment) {                       \
      auto c = bit_cast<Sums>(sums);                                                   \
      _Pragma("unroll") for (int part = 0; part < operands; ++part) {                  \
        const auto a = a_fragment.parts[part];                                         \
        const auto b = b_fragment.parts[part];                                         \
        c = __VA_ARGS__;                                                               \
      }                                                                                \
      TW_COPY_BYTES(sums, &c, sizeof(c));                                              \
    }                                                                                  \
  }

using Fp8ByFp8 = NativeFp8<4, 4>;
using Fp8ByBf8 = NativeFp8<4, 5>;
using Bf8ByFp8 = NativeFp8<5, 4>;
using Bf8ByBf8 = NativeFp8<5, 5>;

// `instruction(types)` is the expression for the pair of types that AMD so names.
#define TW_FP8_STEPS(Word, words, instruction)                         \
  TW_WAVE_STEP(Fp8ByFp8, 1, Word, words, float, instruction(fp8_fp8)); \
  TW_WAVE_STEP(Fp8ByBf8, 1, Word, words, float, instruction(fp8_bf8)); \
  TW_WAVE_STEP(Bf8ByFp8, 1, Word, words, float, instruction(bf8_fp8)); \
  TW_WAVE_STEP(Bf8ByBf8, 1, Word, words, float, instruction(bf8_bf8))

#define TW_MFMA(name, a, b) __builtin_amdgcn_mfma_##name(a, b, c, 0, 0, 0)
#define TW_WMMA(name, ...) __builtin_amdgcn_wmma_##name(__VA_ARGS__)

#if defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
TW_WAVE_STEP(float, 4, float, 1, float, TW_MFMA(f32_16x16x4f32, a[0], b[0]));
#endif

#if defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
TW_WAVE_STEP(double, 8, double, 1, double, TW_MFMA(f64_16x16x4f64, a[0], b[0]));
#endif

#if defined(__gfx942__) || defined(__gfx950__)
#define TW_FP8_INSTRUCTION(types) TW_MFMA(f32_16x16x32_##types, a[0], b[0])
TW_FP8_STEPS(int64_t, 1, TW_FP8_INSTRUCTION);
#endif

#if defined(__gfx908__)
TW_WAVE_STEP(F16, 2, _Float16, 4, float, TW_MFMA(f32_16x16x16f16, a, b));
TW_WAVE_STEP(BF16, 2, int16_t, 2, float, TW_MFMA(f32_16x16x8bf16, a, b));
TW_WAVE_STEP(int8_t, 1, int32_t, 1, int32_t, TW_MFMA(i32_16x16x16i8, a[0], b[0]));
#elif defined(__gfx90a__)
// This GPU's own instructions for f16 and bf16 flush subnormals to zero, so those go through f32.
TW_WAVE_STEP(F16, 2, _Float16, 1, float, TW_MFMA(f32_16x16x4f32, a[0], b[0]));
TW_WAVE_STEP(BF16, 2, uint16_t, 1, float,
             TW_MFMA(f32_16x16x4f32, bit_cast<float>(a[0] << 16), bit_cast<float>(b[0] << 16)));
TW_WAVE_STEP(int8_t, 1, int32_t, 1, int32_t, TW_MFMA(i32_16x16x16i8, a[0], b[0]));
#elif defined(__gfx942__)
TW_WAVE_STEP(F16, 2, _Float16, 4, float, TW_MFMA(f32_16x16x16f16, a, b));
TW_WAVE_STEP(BF16, 2, int16_t, 4, float, TW_MFMA(f32_16x16x16bf16_1k, a, b));
TW_WAVE_STEP(int8_t, 1, int64_t, 1, int32_t, TW_MFMA(i32_16x16x32_i8, a[0], b[0]));
#elif defined(__gfx950__)
TW_WAVE_STEP(F16, 2, _Float16, 8, float, TW_MFMA(f32_16x16x32_f16, a, b));
TW_WAVE_STEP(BF16, 2, __bf16, 8, float, TW_MFMA(f32_16x16x32_bf16, a, b));
TW_WAVE_STEP(int8_t, 1, int32_t, 4, int32_t, TW_MFMA(i32_16x16x64_i8, a, b));
#elif defined(__GFX11__)
TW_WAVE_STEP(F16, 2, _Float16, 16, float, TW_WMMA(f32_16x16x16_f16_w32, a, b, c));
TW_WAVE_STEP(BF16, 2, int16_t, 16, float, TW_WMMA(f32_16x16x16_bf16_w32, a, b, c));
TW_WAVE_STEP(int8_t, 1, int32_t, 4, int32_t,
             TW_WMMA(i32_16x16x16_iu8_w32, true, a, true, b, c, false));
#elif defined(__gfx1200__) || defined(__gfx1201__)
TW_WAVE_STEP(F16, 2, _Float16, 8, float, TW_WMMA(f32_16x16x16_f16_w32_gfx12, a, b, c));
TW_WAVE_STEP(BF16, 2, int16_t, 8, float, TW_WMMA(f32_16x16x16_bf16_w32_gfx12, a, b, c));
TW_WAVE_STEP(int8_t, 1, int32_t, 2, int32_t,
             TW_WMMA(i32_16x16x16_iu8_w32_gfx12, true, a, true, b, c, false));
#define TW_FP8_INSTRUCTION(types) TW_WMMA(f32_16x16x16_##types##_w32_gfx12, a, b, c)
TW_FP8_STEPS(int32_t, 2, TW_FP8_INSTRUCTION);
#elif defined(__gfx1250__)
// The further arguments would negate the operands, or hint that they are used again.
TW_WAVE_STEP(F16, 2, _Float16, 16, float,
             TW_WMMA(f32_16x16x32_f16, false, a, false, b, 0, c, false, false));
TW_WAVE_STEP(BF16, 2, __bf16, 16, float,
             TW_WMMA(f32_16x16x32_bf16, false, a, false, b, 0, c, false, false));
TW_WAVE_STEP(int8_t, 1, int32_t, 8, int32_t,
             TW_WMMA(i32_16x16x64_iu8, true, a, true, b, c, false, false));
#define TW_FP8_INSTRUCTION(types) TW_WMMA(f32_16x16x64_##types, a, b, 0, c, false, false)
TW_FP8_STEPS(int32_t, 8, TW_FP8_INSTRUCTION);
#endif

#undef TW_FP8_INSTRUCTION
#undef TW_FP8_STEPS
#undef TW_MFMA
#undef TW_WAVE_STEP
#undef TW_WMMA

}  // namespace tw
