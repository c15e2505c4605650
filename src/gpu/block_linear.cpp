#include "common/block_linear.h"

#include "core/dtype.h"
#include "gpu/gpu.h"
#include "gpu/linear_kernels.h"
#include "select/config_text.h"

namespace tw::gpu {

KernelSource block_linear_kernel(const WeightType& type, DType in, DType out) {
  return {fmt::format("tw_block_linear_{}", type.name), "portable/linear/block_linear.h",
          fmt::format("portable::BlockProducts<{}, {}, {}>", type.source_name, info(in).source_name,
                      info(out).source_name)};
}

const char* Gpu::block_linear(const Context& context, const WeightType& type,
                              const BlockLinear& problem) {
  constexpr int64_t most_blocks = 1 << 20;
  report_fault();
  select::parse_loop(context.kernel, target());
  const int64_t warps = BlockLinear::threads / target().lanes;
  const int64_t blocks = divide_up(int64_t{problem.m} * problem.n, warps);
  launch(context.stream,
         {.function = function(block_linear_kernel(type, problem.x.dtype, problem.out.dtype)),
          .threads = BlockLinear::threads,
          .clusters = smaller(blocks, most_blocks)},
         &problem);
  return "portable";
}

}  // namespace tw::gpu
