// The row ops for AVX-512.
#include "cpu/isa/architecture.h"

#ifdef TW_AVX512
#define HWY_BASELINE_TARGETS HWY_AVX3
#include "cpu/simd/row.h"

namespace tw::cpu {

std::span<const RowLoop> avx512_row_loops() {
  return HWY_NAMESPACE::row_loops(rows::AllOps{});
}

}  // namespace tw::cpu
#endif
