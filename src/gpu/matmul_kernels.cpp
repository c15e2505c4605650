#include "gpu/matmul_kernels.h"

#include <fmt/format.h>

#include "core/dtype.h"
#include "select/config_text.h"

namespace tw::gpu {

KernelSource gemm_kernel(const select::GemmPlan& plan, DType dtype) {
  constexpr std::array store_names = {"tma", "rows", "columns"};
  const GemmConfig& config = plan.config;
  const char* loop = select::loop_name(config.loop);
  const std::string layout =
      fmt::format("GemmLayout{{.a_k_major = {}, .b_k_major = {}, .store = GemmStore::{}}}",
                  plan.layout.a_k_major, plan.layout.b_k_major,
                  store_names.at(static_cast<size_t>(plan.layout.store)));
  return {fmt::format("tw_gemm_{}_{}_{}x{}", loop, info(dtype).name, config.tile_m, config.tile_n),
          fmt::format("{}/gemm.h", loop),
          fmt::format("{}::Gemm<{}, {}, {}, {}>", loop, info(dtype).source_name,
                      info(plan.out_dtype).source_name, layout, select::config_source(config))};
}

KernelSource add_slices_kernel(DType dtype, DType out_dtype) {
  return {fmt::format("tw_add_slices_{}", info(out_dtype).name), "portable/add_slices.h",
          fmt::format("portable::AddSlices<{}, {}>", info(info(dtype).sum).source_name,
                      info(out_dtype).source_name)};
}

}  // namespace tw::gpu
