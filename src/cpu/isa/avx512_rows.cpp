// The row ops for AVX-512.
#include "cpu/isa/architecture.h"

#ifdef TW_AVX512
#define HWY_BASELINE_TARGETS HWY_AVX3
#include "cpu/simd/row.h"

namespace tw::cpu {

std::span<const RowLoop> avx512_row_loops() {
  return HWY_NAMESPACE::row_loops(rows::AllOps{});
}

RowLoop avx512_short_row_loop(RowOp op, DType dtype) {
  return HWY_NAMESPACE::special_row_loop<HWY_NAMESPACE::ShortRuns>(op, dtype);
}

}  // namespace tw::cpu
#endif
