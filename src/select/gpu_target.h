// What choosing a kernel needs to know about a GPU.
#pragma once

#include <string>

#include "common/formats.h"

namespace tw::select {

struct GpuTarget {
  std::string name;  // as its compiler spells it: "sm_90a", "gfx942"
  int lanes = 32;
  int processors = 0;
  int shared_bytes = 0;  // the most that one block may have

  [[nodiscard]] bool is_hopper() const { return name == "sm_90a"; }
  [[nodiscard]] bool is_nvidia() const { return name.starts_with("sm_"); }
  [[nodiscard]] bool is_cdna() const;
  [[nodiscard]] bool is_rdna() const { return name.starts_with("gfx1") && name != "gfx1250"; }

  [[nodiscard]] const char* kernel_families() const {
    return is_hopper() ? "hopper portable" : "portable";
  }

  // Whether the GPU's prelude has a MatrixStep for operands of this type.
  [[nodiscard]] bool has_matrix_step(DType dtype) const;
};

}  // namespace tw::select
