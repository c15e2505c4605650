// The row ops for AVX2.
#ifdef __x86_64__
#define HWY_BASELINE_TARGETS HWY_AVX2
#include "cpu/simd/row.h"

namespace tw::cpu {

std::span<const RowLoop> avx2_row_loops() {
  return HWY_NAMESPACE::row_loops(rows::AllOps{});
}

}  // namespace tw::cpu
#endif
