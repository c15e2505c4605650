// A kernel's name is its family, its instruction and its loop: "avx512 bf16 tiled".
#include "cpu/matmul/matmul.h"

#include <algorithm>

#include "core/error.h"
#include "cpu/families.h"
#include "cpu/matmul/packed.h"
#include "cpu/matmul/tasks.h"

namespace tw::cpu {
namespace {

// What context.kernel asks for.
struct Request {
  std::string_view text;
  std::string_view name;  // without the loop
  std::optional<Loop> loop;
};

Request read_request(std::string_view kernel) {
  const size_t space = kernel.rfind(' ');
  if (space != std::string_view::npos && space > 0) {
    const auto* known = std::ranges::find(loop_names, kernel.substr(space + 1));
    if (known != loop_names.end()) {
      return {kernel, kernel.substr(0, space), static_cast<Loop>(known - loop_names.begin())};
    }
  }
  return {kernel, kernel, std::nullopt};
}

const Kernels& choose_kernels(const Request& request, DType dtype, const PackedMatrix* packed_b) {
  const Kernels* kernels = find_kernels(dtype, request.name);
  if (kernels == nullptr) {
    fail(TW_ERROR_ARGUMENT, "context.kernel is \"{}\"; for {} on this CPU, expected one of: {}",
         request.text, info(dtype).name, kernel_choices(dtype));
  }
  if (packed_b == nullptr) {
    return *kernels;
  }
  const Kernels& packer = static_cast<const Packed*>(packed_b)->kernels();
  if (!packer.goes_by(request.name)) {
    fail(TW_ERROR_ARGUMENT,
         "context.kernel is \"{}\"; expected \"{}\", which packed_b was packed for", request.text,
         packer.name);
  }
  return packer;
}

const char* full_name(const Kernels& kernels, Loop loop) {
  thread_local std::array<char, 64> text;
  const std::string_view loop_name = loop_names[static_cast<size_t>(loop)];
  char* end = std::ranges::copy(kernels.name, text.data()).out;
  *end++ = ' ';
  *std::ranges::copy(loop_name, end).out = '\0';
  return text.data();
}

}  // namespace

const char* matmul(const Context& context, const Matmul& problem) {
  const Request request = read_request(context.kernel);
  const Kernels& kernels = choose_kernels(request, problem.a.dtype, problem.packed_b);
  const Route route = choose_route(kernels, problem, request.loop);
  const auto run = [&](const Matmul& routed) {
    run_plan(make_plan(kernels, routed, route.loop), routed);
  };
  if (route.is_transposed) {
    run(problem.transposed());
  } else {
    run(problem);
  }
  return full_name(kernels, route.loop);
}

std::unique_ptr<PackedMatrix> pack(const Context& context, const Matrix& b, int64_t k, int64_t n) {
  return std::make_unique<Packed>(choose_kernels(read_request(context.kernel), b.dtype, nullptr), b,
                                  k, n);
}

}  // namespace tw::cpu
