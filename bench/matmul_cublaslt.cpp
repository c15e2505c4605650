// The NVIDIA peer: cuBLASLt's own first pick, and the fastest of its first eight candidates.
//
// cuBLASLt is column-major, so it sees each matrix transposed and computes out' = b' * a'.
#include <cublasLt.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>

#include "core/error.h"
#include "matmul_peer.h"

namespace tw::bench {
namespace {

constexpr int candidate_count = 8;
constexpr uint64_t workspace_bytes = 32 << 20;  // what NVIDIA recommends for Hopper

void require_success(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    fail(TW_ERROR_DEVICE, "cuBLASLt: {}", cublasLtGetStatusString(status));
  }
}

cublasLtHandle_t handle() {
  static cublasLtHandle_t shared = [] {
    if (const cudaError_t status = cudaSetDevice(0); status != cudaSuccess) {
      fail(TW_ERROR_DEVICE, "CUDA: {}", cudaGetErrorString(status));
    }
    cublasLtHandle_t created = nullptr;
    require_success(cublasLtCreate(&created));
    return created;
  }();
  return shared;
}

cublasLtMatrixLayoutOpaque_t describe(const tw_tensor& matrix, bool transposed) {
  constexpr std::array types = {CUDA_R_32F, CUDA_R_16F, CUDA_R_16BF, CUDA_R_8I, CUDA_R_32I};
  const int inner = transposed ? 0 : 1;
  cublasLtMatrixLayoutOpaque_t layout = {};
  require_success(cublasLtMatrixLayoutInit(&layout, types.at(matrix.dtype - TW_F32),
                                           matrix.shape[inner], matrix.shape[1 - inner],
                                           matrix.strides[1 - inner]));
  return layout;
}

class Plan {
 public:
  Plan(const tw_context& context, const tune::MatmulTrial& trial)
      : trial_(trial),
        stream_(static_cast<cudaStream_t>(context.stream)),
        is_float_(info(trial.problem.dtype).is_float()),
        a_(describe(trial.a.on_device(), false)),
        b_(describe(trial.b.on_device(), trial.problem.b.transposed)),
        out_(describe(trial.out.on_device(), false)),
        workspace_(tune::allocate(context.device, workspace_bytes)) {
    require_success(cublasLtMatmulDescInit(&operation_,
                                           is_float_ ? CUBLAS_COMPUTE_32F : CUBLAS_COMPUTE_32I,
                                           is_float_ ? CUDA_R_32F : CUDA_R_32I));
    const int32_t transpose = trial.problem.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    require_success(cublasLtMatmulDescSetAttribute(&operation_, CUBLASLT_MATMUL_DESC_TRANSA,
                                                   &transpose, sizeof(transpose)));
  }

  // The heuristic's own pick comes first.
  std::vector<cublasLtMatmulHeuristicResult_t> candidates() {
    cublasLtMatmulPreferenceOpaque_t preference = {};
    require_success(cublasLtMatmulPreferenceInit(&preference));
    require_success(cublasLtMatmulPreferenceSetAttribute(
        &preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace_bytes, sizeof(uint64_t)));
    std::vector<cublasLtMatmulHeuristicResult_t> found(candidate_count);
    int count = 0;
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle(), &operation_, &b_, &a_, &out_, &out_, &preference,
                                       candidate_count, found.data(), &count);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED) {
      require_success(status);
    }
    found.resize(count);
    return found;
  }

  void run(const cublasLtMatmulAlgo_t& algorithm, int copy) {
    static constexpr float float_one = 1;
    static constexpr int32_t integer_one = 1;
    static constexpr int32_t zero = 0;  // of either type
    const void* one = is_float_ ? static_cast<const void*>(&float_one) : &integer_one;
    const tune::MatmulCall call = trial_.call(copy);
    require_success(cublasLtMatmul(handle(), &operation_, one, call.b.data, &b_, call.a.data, &a_,
                                   &zero, call.out.data, &out_, call.out.data, &out_, &algorithm,
                                   workspace_.get(), workspace_bytes, stream_));
  }

 private:
  const tune::MatmulTrial& trial_;
  cudaStream_t stream_;
  bool is_float_;
  cublasLtMatmulDescOpaque_t operation_ = {};
  cublasLtMatrixLayoutOpaque_t a_;
  cublasLtMatrixLayoutOpaque_t b_;
  cublasLtMatrixLayoutOpaque_t out_;
  tune::Buffer workspace_;
};

Row row(int64_t m, int64_t n, int64_t k, DType dtype = DType::bf16, const char* kernel = nullptr) {
  return {.problem = {.m = m, .n = n, .k = k, .dtype = dtype}, .kernel = kernel};
}

}  // namespace

PeerLibrary peer_library() {
  return {
      .name = "cuBLASLt",
      .device = {TW_CUDA, 0},
      .dtypes = {DType::bf16, DType::i8},
      .max_random_size = 8192,
      .rows = {row(1024, 1024, 1024), row(2048, 2048, 2048), row(4096, 4096, 4096),
               row(8192, 8192, 8192), row(32760, 5120, 5120), row(4097, 4095, 4099),
               row(4096, 50257, 768), row(1, 4096, 4096), row(16, 4096, 4096), row(128, 4096, 4096),
               row(4096, 4096, 4096, DType::bf16, "portable"), row(8192, 8192, 8192, DType::i8)}};
}

std::vector<tune::Peer> make_peers(const tw_context& context, const tune::MatmulTrial& trial,
                                   int copies) {
  if (trial.problem.packed) {
    return {};
  }
  const auto plan = std::make_shared<Plan>(context, trial);
  std::vector<tune::Call> calls;
  for (const cublasLtMatmulHeuristicResult_t& candidate : plan->candidates()) {
    calls.emplace_back([plan, candidate](int copy) { plan->run(candidate.algo, copy); });
  }
  if (calls.empty()) {
    return {};
  }
  // The winner is timed again beside us, so it gains nothing from having been lucky here.
  const std::vector<double> seconds = tune::time_calls(context, calls, copies);
  const auto fastest = std::ranges::min_element(seconds) - seconds.begin();
  return {{"default", calls.front()}, {"best", calls[fastest]}};
}

}  // namespace tw::bench
