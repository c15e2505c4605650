// A matmul on a GPU: copy the operands that the main loop cannot read, run the loop, and add up
// slices of K if there are any. Kernels and scratch memory are in hand before the first launch.
#include <algorithm>
#include <cstdlib>
#include <unordered_map>

#include "core/dtype.h"
#include "gpu/matmul_kernels.h"
#include "gpu/operand.h"
#include "select/config_text.h"
#include "select/gemm_pick.h"

namespace tw::gpu {
namespace {

using select::GemmPlan;
using select::GemmShape;

// Both loops are fastest on aligned rows along K, so that is what packing makes.
struct PackedOnGpu final : PackedMatrix {
  std::shared_ptr<void> memory;
  Matrix b;
};

// What is worked out once for each shape.
struct Recipe {
  GemmPlan plan;
  std::string name;
  Launch launch;
  Function add_slices = nullptr;
};

Recipe make_recipe(Gpu& gpu, const GemmShape& shape, std::string_view kernel) {
  Recipe recipe;
  recipe.plan = select::pick_gemm(shape, gpu.target(), kernel);
  const GemmPlan& plan = recipe.plan;
  const GemmConfig& config = plan.config;
  recipe.name = select::config_name(config);
  if (shape.k == 0 || config.slices > 1) {
    recipe.add_slices = gpu.function(add_slices_kernel(shape.dtype, shape.out_dtype));
  }
  if (shape.k == 0) {
    return recipe;
  }
  const bool is_hopper = config.loop == MainLoop::hopper;
  recipe.launch = {.function = gpu.function(gemm_kernel(plan, shape.dtype)),
                   .threads = is_hopper ? hopper::thread_count(config)
                                        : config.multiplying_warps() * gpu.target().lanes,
                   .shared_bytes = select::shared_bytes(plan, shape.dtype),
                   .clusters = plan.clusters,
                   .cluster = {config.cluster_m, config.cluster_n, config.cluster_k}};
  if (is_hopper && config.cluster_k == 1) {
    recipe.launch.clusters = std::min<int64_t>(plan.clusters, gpu.resident_clusters(recipe.launch));
  }
  return recipe;
}

// Each thread remembers its recent recipes, so a repeated call takes no lock and builds no text.
const Recipe& recipe_for(Gpu& gpu, const GemmShape& shape, std::string_view kernel) {
  struct Key {
    const Gpu* gpu;
    GemmShape shape;
    std::string kernel;
    bool operator==(const Key&) const = default;
  };
  const auto hash = [](const Key& key) {
    constexpr size_t prime = 1000003;
    return ((key.shape.m * prime + key.shape.n) * prime + key.shape.k) * prime + key.shape.batch();
  };
  constexpr size_t capacity = 4096;
  thread_local std::unordered_map<Key, Recipe, decltype(hash)> recipes;

  const Key key = {&gpu, shape, std::string(kernel)};
  if (const auto known = recipes.find(key); known != recipes.end()) {
    return known->second;
  }
  Recipe recipe = make_recipe(gpu, shape, key.kernel);
  if (recipes.size() == capacity) {
    recipes.clear();
  }
  return recipes.emplace(key, std::move(recipe)).first->second;
}

// Unpacks b, and transposes the problem if that makes the output's rows the contiguous axis.
Matmul normalized(Matmul problem) {
  if (problem.packed_b != nullptr) {
    problem.b = static_cast<const PackedOnGpu*>(problem.packed_b)->b;
    problem.packed_b = nullptr;
  }
  const Matrix& out = problem.epilogue.out;
  const bool by_columns = problem.m > 1 && std::abs(out.row_stride) < std::abs(out.column_stride);
  return by_columns ? problem.transposed() : problem;
}

HopperGemmArguments hopper_arguments(Gpu& gpu, const GemmPlan& plan, const GemmArguments& gemm,
                                     const Batch& batch) {
  const GemmConfig& config = plan.config;
  HopperGemmArguments arguments = {};
  arguments.work = gemm.work;
  arguments.stages = config.stages;
  arguments.prefetch = config.prefetch;
  arguments.output = gemm.output;

  const auto describe = [&](const Matrix& matrix, bool k_major, int64_t rows, int tile,
                            int sharers) {
    const int share = (k_major ? tile : config.tile_k) / sharers;
    const TmaOperand operand = {.has_outer = matrix.outer_stride != 0,
                                .has_inner = matrix.inner_stride != 0,
                                .share = static_cast<uint16_t>(share)};
    return std::pair(operand,
                     k_major ? map_lines(gpu, matrix, rows, gemm.k, batch, share)
                             : map_lines(gpu, matrix.transposed(), gemm.k, rows, batch, share));
  };
  std::tie(arguments.a, arguments.a_map) =
      describe(gemm.a, plan.layout.a_k_major, plan.m, config.tile_m, config.cluster_n);
  std::tie(arguments.b, arguments.b_map) =
      describe(gemm.b, plan.layout.b_k_major, plan.n, config.tile_n, config.cluster_m);
  if (plan.layout.store == GemmStore::tma) {
    arguments.out_map =
        map_lines(gpu, gemm.output.epilogue.out, plan.m, plan.n, batch, hopper::warp_rows);
  }
  return arguments;
}

// Has the loop store its plain sums as [slices, batch, m, n].
Epilogue to_slices(const Matmul& problem, void* sums) {
  Epilogue epilogue;
  epilogue.out = {.data = sums,
                  .dtype = info(problem.a.dtype).sum,
                  .row_stride = problem.n,
                  .column_stride = 1,
                  .outer_stride = problem.batch.inner * problem.m * problem.n,
                  .inner_stride = problem.m * problem.n};
  return epilogue;
}

void add_slices(Gpu& gpu, tw_stream stream, const Recipe& recipe, const Matmul& problem,
                const void* sums, int slices) {
  const AddSlicesArguments arguments = {
      sums,
      slices,
      problem.batch,
      {problem.epilogue, static_cast<int>(problem.m), static_cast<int>(problem.n)}};
  const int64_t outputs = problem.batch.outer * problem.batch.inner * problem.m * problem.n;
  const int64_t enough_blocks = int64_t{16} * gpu.target().processors;
  gpu.launch(stream,
             {.function = recipe.add_slices,
              .threads = AddSlicesArguments::threads,
              .clusters = std::min(divide_up(outputs, AddSlicesArguments::threads), enough_blocks)},
             &arguments);
}

void multiply(Gpu& gpu, const Context& context, const Recipe& recipe, const Matmul& problem) {
  const GemmPlan& plan = recipe.plan;
  const GemmConfig& config = plan.config;
  const bool sliced = config.slices > 1;
  const Matmul turned = config.swap != 0 ? problem.transposed() : problem;
  const Batch batch = {sliced ? config.slices : problem.batch.outer, problem.batch.inner};
  ScratchLayout layout;
  // `matrix` is [rows, k]; the loop reads lines along its contiguous axis.
  const auto operand = [&](const Matrix& matrix, int64_t rows, bool k_major, bool needs_copy) {
    return k_major ? Operand(gpu, layout, matrix, rows, problem.k, problem.batch, needs_copy)
                   : Operand(gpu, layout, matrix.transposed(), problem.k, rows, problem.batch,
                             needs_copy);
  };
  const Operand a = operand(turned.a, plan.m, plan.layout.a_k_major, plan.relays_a());
  const Operand b = operand(turned.b.transposed(), plan.n, plan.layout.b_k_major, plan.relays_b());
  const size_t sums_offset = layout.reserve(
      sliced ? batch.outer * batch.inner * plan.m * plan.n * info(plan.out_dtype).size : 0);

  const Scratch scratch(gpu, context, layout.bytes());
  char* const sums = scratch.data() + sums_offset;
  const Matrix a_lines = a.readable(context.stream, scratch);
  const Matrix b_lines = b.readable(context.stream, scratch);

  const Epilogue epilogue = sliced ? to_slices(problem, sums) : problem.epilogue;
  const GemmArguments gemm = {
      .work = {.grid = tile_grid(plan.cluster_rows, plan.cluster_columns, config.band, batch),
               .steps = static_cast<int>(plan.steps),
               .sliced = sliced},
      .k = static_cast<int>(problem.k),
      .a = plan.layout.a_k_major ? a_lines : a_lines.transposed(),
      .b = plan.layout.b_k_major ? b_lines : b_lines.transposed(),
      .output = {config.swap != 0 ? epilogue.transposed() : epilogue, static_cast<int>(plan.m),
                 static_cast<int>(plan.n)}};
  if (config.loop == MainLoop::hopper) {
    const HopperGemmArguments arguments = hopper_arguments(gpu, plan, gemm, batch);
    gpu.launch(context.stream, recipe.launch, &arguments);
  } else {
    gpu.launch(context.stream, recipe.launch, &gemm);
  }
  if (sliced) {
    add_slices(gpu, context.stream, recipe, problem, sums, config.slices);
  }
}

}  // namespace

const char* Gpu::matmul(const Context& context, const Matmul& problem) {
  report_fault();
  const Matmul normal = normalized(problem);
  GemmShape shape = select::shape_of(normal);
  if (problem.packed_b != nullptr) {
    (normal.a.data == problem.a.data ? shape.b : shape.a).padded = true;
  }
  const Recipe& recipe = recipe_for(*this, shape, context.kernel);
  if (normal.k == 0) {
    add_slices(*this, context.stream, recipe, normal, nullptr, 0);
  } else {
    multiply(*this, context, recipe, normal);
  }
  return recipe.name.c_str();
}

std::unique_ptr<PackedMatrix> Gpu::pack(const Context& context, const Matrix& b, int64_t k,
                                        int64_t n) {
  auto packed = std::make_unique<PackedOnGpu>();
  packed->b.dtype = b.dtype;
  if (k > 0 && n > 0) {
    const Relayout copy(b.transposed(), n, k, Batch{});
    Function kernel = function(relayout_kernel(b.dtype));
    packed->memory = {allocate(copy.bytes()), [this](void* memory) { discard(memory); }};
    packed->b = copy.run(*this, context.stream, kernel, packed->memory.get()).transposed();
  }
  return packed;
}

}  // namespace tw::gpu
