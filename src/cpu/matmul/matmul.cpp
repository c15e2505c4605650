// A kernel's name is its family, its instruction and its loop: "avx512 bf16 tiled".
#include "cpu/matmul/matmul.h"

#include "core/error.h"
#include "cpu/families.h"
#include "cpu/matmul/general.h"
#include "cpu/matmul/packed.h"
#include "cpu/matmul/tasks.h"

namespace tw::cpu {
namespace {

const Kernels& choose_kernels(const Request& request, DType dtype, const PackedMatrix* packed_b) {
  const Kernels& kernels = request.kernels_for(dtype);
  if (packed_b == nullptr) {
    return kernels;
  }
  const Kernels& packer = static_cast<const Packed*>(packed_b)->kernels();
  if (!packer.goes_by(request.name)) {
    fail(TW_ERROR_ARGUMENT,
         "context.kernel is \"{}\"; expected \"{}\", which packed_b was packed for", request.text,
         packer.name);
  }
  return packer;
}

}  // namespace

const char* matmul(const Context& context, const Matmul& problem) {
  const Request request(context.kernel, loop_names);
  const Kernels& kernels = choose_kernels(request, problem.a.dtype, problem.packed_b);
  const auto loop = request.loop ? std::optional(static_cast<Loop>(*request.loop)) : std::nullopt;
  const Route route = choose_route(kernels, problem, loop);
  const auto run = [&](const Matmul& routed) {
    run_plan(make_plan(kernels, routed, route.loop), routed);
  };
  if (route.is_transposed) {
    run(problem.transposed());
  } else {
    run(problem);
  }
  return full_name(kernels, loop_names[static_cast<size_t>(route.loop)]);
}

std::unique_ptr<PackedMatrix> pack(const Context& context, const Matrix& b, int64_t k, int64_t n) {
  if (!info(b.dtype).is_float() && b.dtype != DType::i8) {
    return pack_plainly(b, k, n);
  }
  return std::make_unique<Packed>(choose_kernels({context.kernel, loop_names}, b.dtype, nullptr), b,
                                  k, n);
}

}  // namespace tw::cpu
