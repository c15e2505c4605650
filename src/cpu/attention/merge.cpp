// Merging two results is a weighted sum of their rows, which matmul's epilogue can do for any types
// and strides.
#include "cpu/attention/passes.h"
#include "cpu/attention/sequences.h"
#include "cpu/attention/softmax.h"
#include "cpu/threads.h"
#include "tilewright/attention.h"

namespace tw::cpu {
namespace {

constexpr int task_rows = 256;

void merge_row(const Kernels& kernels, const AttentionMerge& problem, int batch, int head,
               int query) {
  const auto row_of = [&](const Matrix& matrix) { return head_rows(matrix, batch, head, query); };
  const float lse_a = *static_cast<const float*>(row_of(problem.lse_a).data);
  const float lse_b = *static_cast<const float*>(row_of(problem.lse_b).data);
  const float peak = larger(lse_a, lse_b);
  const float base = peak == -infinity ? 0 : peak;
  const float weight_a = std::exp(lse_a - base);
  const float weight_b = std::exp(lse_b - base);
  const float total = weight_a + weight_b;

  // A result over no keys is not read: it may hold anything.
  const auto add_row = [&](const float* earlier, const Matrix& from, float weight,
                           const Matrix& to) {
    kernels.finish(
        {.out = to, .c = weight == 0 ? Matrix{} : row_of(from), .bias = {}, .beta = weight / total},
        {.words = {reinterpret_cast<const std::byte*>(earlier), 0},
         .rows = 1,
         .columns = problem.value_size});
  };
  static constexpr std::array<float, TW_MAX_HEAD_SIZE> zeros = {};
  std::array<float, TW_MAX_HEAD_SIZE> share_of_a;
  add_row(zeros.data(), problem.out_a, weight_a, {share_of_a.data(), DType::f32, 0, 1});
  add_row(share_of_a.data(), problem.out_b, weight_b, row_of(problem.out));
  if (problem.lse.data != nullptr) {
    *static_cast<float*>(row_of(problem.lse).data) = base + std::log(total);
  }
}

}  // namespace

void run_merge(const Kernels& kernels, const AttentionMerge& problem) {
  const int64_t heads = int64_t{problem.batch} * problem.heads;
  const int64_t pieces = divide_up(problem.queries, task_rows);
  const int workers = workers_for(1.0 * heads * problem.queries * (100 + problem.value_size));
  parallel_for(heads * pieces, workers, [&](int64_t task, int /*worker*/) {
    const auto batch = static_cast<int>(task / pieces / problem.heads);
    const auto head = static_cast<int>(task / pieces % problem.heads);
    const auto first = static_cast<int>(task % pieces) * task_rows;
    for (int query = first; query < smaller(first + task_rows, problem.queries); ++query) {
      merge_row(kernels, problem, batch, head, query);
    }
  });
}

}  // namespace tw::cpu
