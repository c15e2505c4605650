// The row ops for AVX2.
#include "cpu/isa/architecture.h"

#ifdef TW_X86_64
#define HWY_BASELINE_TARGETS HWY_AVX2
#include "cpu/simd/row.h"

namespace tw::cpu {

std::span<const RowLoop> avx2_row_loops() {
  return HWY_NAMESPACE::row_loops(rows::AllOps{});
}

}  // namespace tw::cpu
#endif
