// What is worked out once for each shape of matmul: its plan, kernels and launch.
#pragma once

#include <memory>

#include "gpu/gpu.h"
#include "select/gemm_shape.h"

namespace tw::gpu {

// A kernel that the plan has no need of is null.
struct Recipe {
  select::GemmPlan plan;
  std::string name;
  Launch launch;
  Function decode_a = nullptr;
  Function decode_b = nullptr;
  Function schedule_groups = nullptr;
  Function add_slices = nullptr;
  Function clear_words = nullptr;
  StreamK stream = {};  // of no workers, unless the plan has Stream-K

  // If f32 is split: the plain recipe for operands that cannot be.
  std::shared_ptr<const Recipe> fallback;
};

// Of a main loop that is built from this plan.
Launch main_launch(Gpu& gpu, const select::GemmPlan& plan, const KernelSource& kernel);

// Valid until this thread asks again.
const Recipe& recipe_for(Gpu& gpu, const select::GemmShape& shape, std::string_view kernel);

}  // namespace tw::gpu
