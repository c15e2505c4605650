// Products with unpacked blocks. A task takes a run of columns. Q4_0 and Q8_0 are decoded in
// registers, and the other types a row at a time.
#include "common/block_linear.h"

#include <vector>

#include "cpu/families.h"
#include "cpu/linear/linear.h"
#include "cpu/linear/weights.h"
#include "cpu/threads.h"

namespace tw::cpu {

const char* block_linear(const Context& context, const WeightType& type,
                         const BlockLinear& problem) {
  constexpr int64_t task_columns = 32;
  const Kernels& port = Request(context.kernel, {}).kernels_for(DType::i8);
  const LinearKernels& kernels = linear_kernels_for(port);
  const std::string_view name = type.name;
  const RowDot direct = name == "q4_0"   ? kernels.dot_q4_0
                        : name == "q8_0" ? kernels.dot_q8_0
                                         : nullptr;
  const int64_t k = problem.k;
  const int64_t row_bytes = type.bytes_of(k);
  const int workers = workers_for(static_cast<double>(k * problem.n) / 4);
  std::vector<float> x(round_up(k, span_size));
  std::vector<float> decoded(direct != nullptr ? 0 : workers * k);

  for (int64_t row = 0; row < problem.m; ++row) {
    kernels.normalize({.x = problem.x}, row, k, x.data());
    parallel_for(divide_up(problem.n, task_columns), workers, [&](int64_t task, int worker) {
      const int64_t first = task * task_columns;
      const int64_t count = smaller(task_columns, problem.n - first);
      std::array<float, task_columns> sums = {};
      for (int64_t column = 0; column < count; ++column) {
        const char* blocks = problem.blocks + (first + column) * row_bytes;
        if (direct != nullptr) {
          sums[column] = direct(blocks, x.data(), k);
        } else {
          type.decode(blocks, k / type.block_size, &decoded[worker * k]);
          sums[column] = kernels.dot_floats(&decoded[worker * k], x.data(), k);
        }
      }
      const ConstWords words = {reinterpret_cast<const std::byte*>(sums.data())};
      port.finish({.out = problem.out, .c = {}, .bias = {}},
                  {words, DType::f32, row, first, 1, count});
    });
  }
  return port.name.data();  // a literal
}

}  // namespace tw::cpu
