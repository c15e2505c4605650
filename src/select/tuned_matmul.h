// How the back ends consult the picks that TILEWRIGHT_TUNED names. Those load on first use.
#pragma once

#include "select/gemm_shape.h"
#include "select/gpu_target.h"
#include "select/tuned_picks.h"

namespace tw::select {

// Whether there is any point in calling the next two.
bool consults_tuned_picks();

std::optional<TunedPicks::Found> find_tuned(std::string_view device, const GeneralMatmul& problem);

// The same on a GPU, but empty unless the kernel can run the problem. If it was tuned for other
// sizes, the cost model must also not advise against it.
std::string_view tuned_gemm(std::string_view device, const GeneralMatmul& problem,
                            const GemmShape& shape, const GpuTarget& target);

// Says on stderr, once for each reason, that a pick is not used.
void warn_of_unused_pick(std::string_view kernel, std::string_view reason);

// While one exists, this thread's matmuls are untuned, and it notes what the first of them was.
// On a GPU that one then fails with TW_ERROR_STOPPED, before its kernel is compiled.
struct MatmulProbe {
  MatmulProbe();
  MatmulProbe(const MatmulProbe&) = delete;
  MatmulProbe& operator=(const MatmulProbe&) = delete;
  ~MatmulProbe();

  MatmulKey key;
  std::optional<GemmShape> shape;  // on a GPU
};

}  // namespace tw::select
