#include "gpu/matmul_recipe.h"

#include <algorithm>

#include "gpu/edited_kernel.h"
#include "gpu/matmul_kernels.h"
#include "gpu/recipes.h"
#include "select/config_text.h"
#include "select/gemm_pick.h"
#include "select/tuned_picks.h"

namespace tw::gpu {
namespace {

using select::GemmPlan;
using select::GemmShape;

Recipe make_recipe(Gpu& gpu, const GemmShape& shape, std::string_view kernel) {
  Recipe recipe;
  const size_t edit = kernel.find(select::edit_marker);
  recipe.plan = select::pick_gemm(shape, gpu.target(), kernel.substr(0, edit));
  const GemmPlan& plan = recipe.plan;
  recipe.name = select::config_name(plan.config);
  const bool has_loop = shape.k > 0;
  if (!has_loop || plan.config.slices > 1) {
    recipe.add_slices = gpu.function(add_slices_kernel(shape));
  }
  if (!has_loop) {
    return recipe;
  }
  KernelSource loop = gemm_kernel(plan);
  if (edit != std::string_view::npos) {
    apply_edit(loop, kernel.substr(edit + select::edit_marker.size()));
    recipe.name += loop.edited_binary.empty() ? "" : kernel.substr(edit);
  }
  recipe.launch = main_launch(gpu, plan, loop);
  if (plan.layout.is_streamed) {
    recipe.stream = select::stream_of(plan, gpu.resident_clusters(recipe.launch));
    recipe.launch.clusters = recipe.stream.workers;
  }
  const bool splits = plan.layout.summing == GemmSumming::split;
  const auto decoder = [&](bool decodes, const select::OperandShape& operand) {
    const DType stored = operand.stored.value_or(shape.dtype);
    return decodes ? gpu.function(decode_kernel(stored, plan.a_dtype, splits)) : nullptr;
  };
  recipe.decode_a = decoder(plan.decodes_a, plan.a);
  recipe.decode_b = decoder(plan.decodes_b, plan.b);
  if (plan.layout.is_grouped) {
    recipe.schedule_groups = gpu.function(schedule_groups_kernel());
  }
  if (splits) {
    GemmShape plain = shape;
    plain.is_fallback = true;
    recipe.fallback = std::make_shared<Recipe>(make_recipe(gpu, plain, "portable"));
  }
  if (splits || plan.layout.is_streamed) {
    recipe.clear_words =
        gpu.function(add_slices_kernel({.out_dtype = DType::f32, .a = {}, .b = {}}));
  }
  return recipe;
}

}  // namespace

Launch main_launch(Gpu& gpu, const GemmPlan& plan, const KernelSource& kernel) {
  const GemmConfig& config = plan.config;
  const bool is_hopper = config.loop == MainLoop::hopper;
  Launch launch = {.function = gpu.function(kernel),
                   .threads = is_hopper ? hopper::thread_count(config, plan.layout)
                                        : config.multiplying_warps() * gpu.target().lanes,
                   .shared_bytes = select::shared_bytes(plan),
                   .clusters = plan.clusters,
                   .cluster = {config.cluster_m, config.cluster_n, config.cluster_k}};
  if (is_hopper && config.cluster_k == 1) {
    launch.clusters = std::min<int64_t>(plan.clusters, gpu.resident_clusters(launch));
  }
  return launch;
}

const Recipe& recipe_for(Gpu& gpu, const GemmShape& shape, std::string_view kernel) {
  return remembered_recipe(gpu, shape, kernel, [&] { return make_recipe(gpu, shape, kernel); });
}

}  // namespace tw::gpu
