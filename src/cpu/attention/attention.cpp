// A kernel's name is its family, its instruction and its loop: "avx512 bf16 tiled".
#include "cpu/attention/attention.h"

#include <algorithm>

#include "core/dtype.h"
#include "cpu/attention/passes.h"
#include "cpu/families.h"

namespace tw::cpu {
namespace {

const Kernels& choose_kernels(const Context& context, DType dtype) {
  const Kernels* kernels = find_kernels(dtype, context.kernel);
  if (kernels == nullptr) {
    fail(TW_ERROR_ARGUMENT, "context.kernel is \"{}\"; for {} on this CPU, expected one of: {}",
         context.kernel, info(dtype).name, kernel_choices(dtype));
  }
  return *kernels;
}

const char* full_name(const Kernels& kernels, std::string_view loop) {
  thread_local std::array<char, 64> text;
  char* end = std::ranges::copy(kernels.name, text.data()).out;
  *end++ = ' ';
  *std::ranges::copy(loop, end).out = '\0';
  return text.data();
}

}  // namespace

const char* attention(const Context& context, const Attention& problem) {
  const Kernels& kernels = choose_kernels(context, problem.q.dtype);
  return full_name(kernels, run_forward(kernels, problem));
}

const char* attention_backward(const Context& context, const AttentionBackward& problem) {
  const Kernels& kernels = choose_kernels(context, problem.forward.q.dtype);
  run_backward(kernels, problem);
  return full_name(kernels, "tiled");
}

const char* attention_merge(const Context& context, const AttentionMerge& problem) {
  const Kernels& kernels = choose_kernels(context, problem.out.dtype);
  run_merge(kernels, problem);
  return full_name(kernels, "rows");
}

}  // namespace tw::cpu
