// The row ops for contiguous bf16, on AVX-512 with BF16.
//
// bf16 has half of f32's bytes for the same arithmetic, and conversions on top, so only here do the
// general loops fall short of memory's speed.
#include "cpu/isa/architecture.h"

#ifdef TW_AVX512
#define HWY_BASELINE_TARGETS HWY_AVX3
#include "cpu/simd/row.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

using Quad = Run<Floats, 4>;

// Half of the general version's instructions, with the four vectors' chains interleaved. The
// polynomial is a minimax fit of 2^fraction from 0 to 1, within 1.4e-8.
// NOLINTNEXTLINE(misc-use-internal-linkage): the ops find it in the namespace of its argument.
HWY_INLINE Quad exp2_fast(const Quad& x) {
  Quad fraction;
  TW_UNROLL
  for (int index = 0; index < 4; ++index) {
    fraction.parts[index].vector.raw =
        _mm512_reduce_ps(x.parts[index].vector.raw, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
  }
  Quad power = fraction * 2.1612925e-4F + 1.24678435e-3F;
  power = power * fraction + 9.67545155e-3F;
  power = power * fraction + 5.54852821e-2F;
  power = power * fraction + 0.240229309F;
  power = power * fraction + 0.693147063F;
  power = power * fraction + 1;
  TW_UNROLL
  for (int index = 0; index < 4; ++index) {
    __m512& part = power.parts[index].vector.raw;
    part = _mm512_scalef_ps(part, x.parts[index].vector.raw);
  }
  return power;
}

namespace {

// A cache line of elements is two vectors of floats.
struct Bf16Runs {
  using Line = Tag<uint16_t, 2 * lanes>;

  // Which columns the line has that starts with vector `index`.
  static HWY_INLINE __mmask32 present(Columns at, int index) {
    const uint64_t all = at.count == 4 * lanes ? ~uint64_t{0} : (uint64_t{1} << at.count) - 1;
    return all >> index * lanes;
  }

  static HWY_INLINE Quad load(const RowView<4>& view, Columns at) {
    const uint16_t* from = reinterpret_cast<const uint16_t*>(view.data) + at.first;
    Quad values;
    TW_UNROLL
    for (int index = 0; index < 4; ++index) {
      // One shuffle puts each element in the upper half of its lane, and clears the lower.
      const auto order = hn::ShiftLeft<16>(hn::Iota(Tag<uint32_t>(), index % 2 * lanes));
      const auto line =
          _mm512_maskz_loadu_epi16(present(at, index & 2), from + (index & 2) * lanes);
      values.parts[index].vector.raw =
          _mm512_castsi512_ps(_mm512_maskz_permutexvar_epi16(0xaaaaaaaa, order.raw, line));
    }
    return values;
  }

  // As in avx512.cpp, the rounding is assembly, and takes subnormal numbers as zero.
  static HWY_INLINE void store(const RowView<4>& view, Columns at, const Quad& values) {
    uint16_t* to = reinterpret_cast<uint16_t*>(view.data) + at.first;
    TW_UNROLL
    for (int index = 0; index < 4; index += 2) {
      hn::Vec<Line> line;
      asm("vcvtne2ps2bf16 %1, %2, %0"
          : "=v"(line.raw)
          : "v"(values.parts[index].vector.raw), "v"(values.parts[index + 1].vector.raw));
      if (view.is_streamed && at.count == 4 * lanes) {
        hn::Stream(line, Line(), to + index * lanes);
      } else {
        _mm512_mask_storeu_epi16(to + index * lanes, present(at, index), line.raw);
      }
    }
  }
};

}  // namespace
}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tw::cpu {

RowLoop avx512_bf16_row_loop(RowOp op) {
  return HWY_NAMESPACE::special_row_loop<HWY_NAMESPACE::Bf16Runs>(op);
}

}  // namespace tw::cpu
#endif
