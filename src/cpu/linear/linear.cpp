// A kernel's name is its family, its instruction and its loop: "avx512 vnni stream".
#include "cpu/linear/linear.h"

#include "core/dtype.h"
#include "core/fault.h"
#include "cpu/families.h"
#include "cpu/linear/loops.h"
#include "cpu/threads.h"

namespace tw::cpu {
namespace {

enum Loop : size_t { tiled, stream };
constexpr std::array<std::string_view, 2> loop_names = {"tiled", "stream"};

// Weights are served by the kernels that packed them.
const Weights& weights_for(const Request& request, const PackedWeights& packed) {
  const auto& weights = static_cast<const Weights&>(packed);
  if (!weights.kernels.goes_by(request.name)) {
    fail(TW_ERROR_ARGUMENT,
         "context.kernel is \"{}\"; expected \"{}\", which the weights were packed for",
         request.text, weights.kernels.name);
  }
  return weights;
}

}  // namespace

std::unique_ptr<PackedWeights> pack_weights(const Context& context, const StoredWeights& stored) {
  const Request request(context.kernel, loop_names);
  if (stored.type->block_size == 1) {
    return pack_dense(stored, request.kernels_for(parse_dtype(stored.type->name)));
  }
  return pack_quantised(stored, request.kernels_for(DType::i8));
}

const char* linear(const Context& context, const Linear& problem) {
  const Request request(context.kernel, loop_names);
  const Weights& weights = weights_for(request, *problem.weights);
  const size_t loop = request.loop.value_or(problem.m == 1 ? stream : tiled);
  (loop == stream ? stream_rows : multiply_in_tiles)(Layer(problem));
  return full_name(weights.kernels, loop_names[loop]);
}

const char* embedding(const Context& context, const Embedding& problem) {
  const Weights& weights = weights_for({context.kernel, loop_names}, *problem.weights);
  for (int row = 0; row < problem.m; ++row) {
    if (problem.ids[row] < 0 || problem.ids[row] >= weights.n) {
      fail_with_fault(Fault::ids, row);
    }
  }
  const int64_t row_bytes = round_up(weights.k, span_size) * sizeof(float);
  const int workers = workers_for(4 * static_cast<double>(problem.m * weights.k));
  std::byte* scratch = scratch_memory(workers * row_bytes);
  parallel_for(problem.m, workers, [&](int64_t row, int worker) {
    auto* values = reinterpret_cast<float*>(scratch + worker * row_bytes);
    weights.decode(problem.ids[row], values);
    weights.store(values, weights.k, problem.out, row);
  });
  return full_name(weights.kernels, "rows");
}

}  // namespace tw::cpu
