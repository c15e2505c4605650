// The row ops for any CPU.
#define HWY_BROKEN_EMU128 0  // as in portable.cpp
#include "cpu/simd/row.h"

namespace tw::cpu {

std::span<const RowLoop> portable_row_loops() {
  return HWY_NAMESPACE::row_loops(rows::AllOps{});
}

}  // namespace tw::cpu
