// A kernel's name is its family and its instruction: "avx512 vnni".
#include "cpu/linear/linear.h"

#include "core/dtype.h"
#include "core/fault.h"
#include "cpu/families.h"
#include "cpu/linear/loops.h"
#include "cpu/memory.h"
#include "cpu/threads.h"

namespace tw::cpu {
namespace {

// Weights are served by the kernels that packed them.
const Weights& weights_for(const Context& context, const PackedWeights& packed) {
  const auto& weights = static_cast<const Weights&>(packed);
  if (!weights.kernels.goes_by(context.kernel)) {
    fail(TW_ERROR_ARGUMENT,
         "context.kernel is \"{}\"; expected \"{}\", which the weights were packed for",
         context.kernel, weights.kernels.name);
  }
  return weights;
}

const char* name_of(const Weights& weights) {
  return weights.kernels.name.data();  // a literal
}

}  // namespace

std::unique_ptr<PackedWeights> pack_weights(const Context& context, const StoredWeights& stored) {
  const Request request(context.kernel, {});
  if (stored.type->block_size == 1) {
    return pack_dense(stored, request.kernels_for(parse_dtype(stored.type->name)));
  }
  return pack_quantized(stored, request.kernels_for(DType::i8));
}

const char* linear(const Context& context, const Linear& problem) {
  const Weights& weights = weights_for(context, *problem.weights);
  run_layer(Layer(problem));
  return name_of(weights);
}

const char* embedding(const Context& context, const Embedding& problem) {
  const Weights& weights = weights_for(context, *problem.weights);
  for (int row = 0; row < problem.m; ++row) {
    if (problem.ids[row] < 0 || problem.ids[row] >= weights.n) {
      fail_with_fault(Fault::ids, row);
    }
  }
  const int64_t row_bytes = weights.padded_k * sizeof(float);
  const int workers = workers_for(4 * static_cast<double>(problem.m * weights.k));
  std::byte* scratch = scratch_memory(workers * row_bytes);
  parallel_for(problem.m, workers, [&](int64_t row, int worker) {
    auto* values = reinterpret_cast<float*>(scratch + worker * row_bytes);
    weights.decode(problem.ids[row], values);
    weights.store(values, weights.k, problem.out, row);
  });
  return name_of(weights);
}

}  // namespace tw::cpu
