#include "select/gpu_target.h"

namespace tw::select {

bool GpuTarget::is_cdna() const {
  return name == "gfx908" || name == "gfx90a" || name == "gfx942" || name == "gfx950";
}

bool GpuTarget::has_matrix_step(DType dtype) const {
  const bool is_gfx12 = name == "gfx1200" || name == "gfx1201" || name == "gfx1250";
  switch (dtype) {
    case DType::f16:
    case DType::bf16:
    case DType::i8:
      return is_nvidia() || is_cdna() || name.starts_with("gfx11") || is_gfx12;
    case DType::f32:
      return is_cdna();
    case DType::f64:
      return is_nvidia() || (is_cdna() && name != "gfx908");
    case DType::e4m3:
    case DType::e5m2:
      return name == "gfx950" || is_gfx12;
    case DType::e4m3_fnuz:
    case DType::e5m2_fnuz:
      return name == "gfx942";
    default:
      return false;
  }
}

}  // namespace tw::select
