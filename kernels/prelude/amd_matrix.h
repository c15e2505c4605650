// MatrixStep on AMD: 16 x 16 sums by MFMA on CDNA and by WMMA on RDNA.
#pragma once

namespace tw {

template <class T, int count>
using Registers = T __attribute__((ext_vector_type(count)));

// Lane i holds `run` consecutive elements along K of row i % 16 of each operand, and sums of
// column i % 16. Where 16 lanes already hold all of K, the others hold the same again.
template <class FragmentType, class SumType, int depth, int run>
struct WaveStep {
  static constexpr bool exists = true;
  static constexpr int m = 16;
  static constexpr int n = 16;
  static constexpr int k = depth;
  static constexpr int sum_count = m * n / lane_count;
  static constexpr int row_slots = sum_count;
  static constexpr int row_run = 1;
  static constexpr bool sums_are_fragments = false;
  using Sum = SumType;
  using Sums = Registers<Sum, sum_count>;
  using Fragment = FragmentType;

  template <class Tile>
  static TW_INLINE Fragment load_a(const Tile& tile, int row, int first_k) {
    const int lane = lane_index();
    return bit_cast<Fragment>(
        tile.template read_along_k<run>(row, first_k, lane % 16, lane / 16 * run % k));
  }

  template <class Tile>
  static TW_INLINE Fragment load_b(const Tile& tile, int column, int first_k) {
    return load_a(tile, column, first_k);
  }

  static TW_INLINE int row(int index) {
#if defined(__GFX11__)
    return 2 * index + lane_index() / 16;
#else
    return lane_index() / 16 * sum_count + index;
#endif
  }

  static TW_INLINE int column_offset(int /*index*/) {
    return 0;
  }
  static TW_INLINE int column(int /*index*/) {
    return lane_index() % 16;
  }
};

// `instruction` is an expression in the fragments a and b and the sums c.
#define TW_WAVE_STEP(T, Word, words, SumType, depth, run, instruction)               \
  template <>                                                                        \
  struct MatrixStep<T> : WaveStep<Registers<Word, words>, SumType, depth, run> {     \
    static TW_INLINE void multiply(Sum (&sums)[sum_count], Fragment a, Fragment b) { \
      const auto c = bit_cast<Sums>(sums);                                           \
      const Sums d = instruction;                                                    \
      TW_COPY_BYTES(sums, &d, sizeof(d));                                            \
    }                                                                                \
  }

#if defined(__gfx90a__)
// This GPU's own steps for f16 and bf16 flush subnormals to zero, so those go through f32.
template <float (*widen)(uint16_t)>
TW_INLINE Registers<float, 4> widened_step(Registers<uint16_t, 4> a, Registers<uint16_t, 4> b,
                                           Registers<float, 4> sums) {
#pragma unroll
  for (int index = 0; index < 4; ++index) {
    sums = __builtin_amdgcn_mfma_f32_16x16x4f32(widen(a[index]), widen(b[index]), sums, 0, 0, 0);
  }
  return sums;
}

TW_INLINE float bf16_to_f32(uint16_t bits) {
  return bit_cast<float>(static_cast<uint32_t>(bits) << 16);
}

TW_WAVE_STEP(F16, uint16_t, 4, float, 16, 4, widened_step<f16_to_f32>(a, b, c));
TW_WAVE_STEP(BF16, uint16_t, 4, float, 16, 4, widened_step<bf16_to_f32>(a, b, c));
TW_WAVE_STEP(int8_t, int32_t, 1, int32_t, 16, 4,
             __builtin_amdgcn_mfma_i32_16x16x16i8(a[0], b[0], c, 0, 0, 0));
#elif defined(__gfx942__) || defined(__gfx950__)
TW_WAVE_STEP(F16, _Float16, 4, float, 16, 4,
             __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, 0, 0, 0));
TW_WAVE_STEP(BF16, int16_t, 4, float, 16, 4,
             __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(a, b, c, 0, 0, 0));
TW_WAVE_STEP(int8_t, int64_t, 1, int32_t, 32, 8,
             __builtin_amdgcn_mfma_i32_16x16x32_i8(a[0], b[0], c, 0, 0, 0));
#elif defined(__GFX11__)
TW_WAVE_STEP(F16, _Float16, 16, float, 16, 16, __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, c));
TW_WAVE_STEP(BF16, int16_t, 16, float, 16, 16,
             __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(a, b, c));
TW_WAVE_STEP(int8_t, int32_t, 4, int32_t, 16, 16,
             __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, a, true, b, c, false));
#elif defined(__GFX12__)
TW_WAVE_STEP(F16, _Float16, 8, float, 16, 8,
             __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, c));
TW_WAVE_STEP(BF16, int16_t, 8, float, 16, 8,
             __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(a, b, c));
TW_WAVE_STEP(int8_t, int32_t, 2, int32_t, 16, 8,
             __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, a, true, b, c, false));
#endif

#undef TW_WAVE_STEP

}  // namespace tw
