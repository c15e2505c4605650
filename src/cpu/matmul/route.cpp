#include "cpu/matmul/route.h"

#include <algorithm>

#include "core/error.h"

namespace tw::cpu {
namespace {

bool has_columns_along_k(const Matmul& problem) {
  return problem.packed_b == nullptr && (problem.b.row_stride == 1 || problem.k <= 1);
}

// The route for a problem whose rows are few, and whose time therefore goes into reading B.
Route route_few_rows(const Kernels& kernels, const Matmul& problem) {
  const int64_t words = kernels.words_in(problem.k);
  const int64_t lanes = kernels.sizes.lanes;
  if (!has_columns_along_k(problem)) {
    return {Loop::stream, false};
  }
  // Transposing the problem spares packing the large operand. But the few rows are then padded to
  // vectors, and an output that lies along them has to be transposed back.
  const bool turns_output = problem.epilogue.out.column_stride == 1;
  // Each dot product ends in a sum over the lanes, which takes a long K to repay, unless the other
  // way turns the output.
  if (problem.m <= max_dot_rows && words >= lanes * (turns_output ? 1 : problem.m)) {
    return {Loop::dot, false};
  }
  const bool pads_little = kernels.padded(problem.m) - problem.m <= lanes / 2;
  if (problem.m <= lanes || (pads_little && (words >= 512 || !turns_output))) {
    return {Loop::tiled, true};
  }
  return {Loop::stream, false};
}

Route best_route(const Kernels& kernels, const Matmul& problem) {
  const Matrix& out = problem.epilogue.out;
  if (problem.packed_b != nullptr) {
    return {problem.m <= max_stream_rows ? Loop::stream : Loop::tiled, false};
  }
  const int64_t few = std::min(problem.m, problem.n);
  const int64_t many = std::max(problem.m, problem.n);
  const int64_t words = kernels.words_in(problem.k);
  // With a short K, writing the output matters more than reading the large operand.
  const bool is_thin = few <= max_stream_rows && words >= 2 * few && words >= kernels.sizes.lanes &&
                       (many >= 4 * few || few <= max_dot_rows);
  if (!is_thin) {
    return {Loop::tiled, out.column_stride != 1 && out.row_stride == 1};
  }
  if (problem.m <= problem.n) {
    return route_few_rows(kernels, problem);
  }
  const Route route = route_few_rows(kernels, problem.transposed());
  return {route.loop, !route.is_transposed};
}

}  // namespace

Route choose_route(const Kernels& kernels, const Matmul& problem, std::optional<Loop> wanted) {
  const Route best = best_route(kernels, problem);
  if (!wanted || *wanted == best.loop) {
    return best;
  }
  if (*wanted == Loop::dot && !has_columns_along_k(problem)) {
    fail(TW_ERROR_ARGUMENT,
         "context.kernel asks for the dot loop; expected an unpacked b that is contiguous along K");
  }
  return {*wanted, false};
}

}  // namespace tw::cpu
