// A matmul on a GPU. Kernels and scratch memory are in hand before the first launch.
#include <cstdlib>

#include "gpu/matmul_pass.h"
#include "select/tuned_matmul.h"

namespace tw::gpu {
namespace {

// Both loops are fastest on aligned rows along K, so that is what packing makes.
struct PackedOnGpu final : PackedMatrix {
  std::shared_ptr<void> memory;
  Matrix b;
};

// Unpacks b, and transposes the problem if that makes the output's rows the contiguous axis.
GeneralMatmul normalized(GeneralMatmul problem) {
  if (problem.packed_b != nullptr) {
    problem.b = static_cast<const PackedOnGpu*>(problem.packed_b)->b;
    problem.packed_b = nullptr;
  }
  const Matrix& out = problem.epilogue.out;
  const bool by_columns = problem.m > 1 && std::abs(out.row_stride) < std::abs(out.column_stride);
  return by_columns && problem.groups.sizes == nullptr ? problem.transposed() : problem;
}

void multiply(Gpu& gpu, const Context& context, const Recipe& recipe,
              const GeneralMatmul& problem) {
  ScratchLayout layout;
  const MatmulPass pass(gpu, layout, recipe, problem);
  pass.run(context.stream, Scratch(gpu, context, layout.bytes()), {});
}

// Queues both ways to an f32 product: see Condition.
void multiply_split(Gpu& gpu, const Context& context, const Recipe& recipe,
                    const GeneralMatmul& problem) {
  ScratchLayout layout;
  layout.reserve(sizeof(uint32_t));
  const MatmulPass split(gpu, layout, recipe, problem);
  const MatmulPass plain(gpu, layout, *recipe.fallback, problem);
  const Scratch scratch(gpu, context, layout.bytes());
  auto* flag = reinterpret_cast<uint32_t*>(scratch.data());
  clear_words(gpu, context.stream, recipe, flag, 1);
  split.run(context.stream, scratch, {.flag = flag, .if_set = false});
  plain.run(context.stream, scratch, {.flag = flag, .if_set = true});
}

}  // namespace

const char* Gpu::matmul(const Context& context, const Matmul& problem) {
  return general_matmul(context, GeneralMatmul::of(problem));
}

const char* Gpu::general_matmul(const Context& context, const GeneralMatmul& problem) {
  report_fault();
  const GeneralMatmul normal = normalized(problem);
  select::GemmShape shape = select::shape_of(normal, target());
  if (problem.packed_b != nullptr) {
    (normal.a.data == problem.a.data ? shape.b : shape.a).padded = true;
  }
  const std::string_view kernel =
      context.kernel.empty() && select::consults_tuned_picks()
          ? select::tuned_gemm(describe().name, problem, shape, target())
          : context.kernel;
  const Recipe& recipe = recipe_for(*this, shape, kernel);
  if (normal.k == 0) {
    add_slices(*this, context.stream, recipe.add_slices, normal);
  } else if (recipe.fallback) {
    multiply_split(*this, context, recipe, normal);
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
