// A GEMM as TensileLite and hipBLASLt describe it: D[M, N] from A and B, all column-major.
#pragma once

#include "tune/tuner/job.h"

namespace tw::tune {

// What a scale or a bias has one value for.
enum class Per { nothing, tensor, m, n };

struct BlasOperand {
  DType dtype = DType::f32;
  bool is_transposed = false;
  int64_t leading = 0;     // the leading dimension; one that is too small is raised
  bool is_shared = false;  // by the whole batch
  bool is_sparse = false;
  bool is_swizzled = false;  // stored in the tiles that a kernel reads
  Per scale = Per::nothing;
  int block = 0;  // elements along K that share a scale
  DType block_type = DType::e8m0;
};

struct BlasProblem {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  int64_t batch = 1;
  std::vector<int> group_ends = {};  // along N, of groups that each have their own A
  BlasOperand a = {};
  BlasOperand b = {};
  BlasOperand c = {};
  BlasOperand d = {};
  bool is_listed = false;  // the batch is a list of addresses
  bool c_is_d = false;
  bool is_tf32 = false;
  bool is_narrowed = false;  // an operand is to be rounded to a narrower type as it is loaded

  double alpha = 1;
  double beta = 0;
  Per alpha_vector = Per::nothing;
  bool scales_c_and_d = false;
  Per bias = Per::nothing;
  DType bias_type = DType::f32;
  bool bias_has_batch = false;
  tw_activation activation = TW_ACTIVATION_NONE;
  std::array<double, 2> activation_arguments = {1, 1};
  std::optional<DType> e_type = {};  // of the value before the activation
  bool is_gradient = false;          // then E is an input, and the bias an output
  char bias_source = 'd';
  bool has_amax = false;
  bool rounds_stochastically = false;
  SpecialValues special = {};
};

// Adds it as the row-major product D' = B' A', which has the same bytes.
void add_blas_problem(Job& job, const BlasProblem& blas, const std::string& origin,
                      const std::set<Fork>& forks = {});

// The members of a grouped GEMM, with those joined that the library can run in one call.
std::vector<BlasProblem> grouped(const std::vector<BlasProblem>& members, Job& job);

// By its name there, in lower case. "dgelu" is the slope of "gelu", and "drelu" of "relu".
std::optional<tw_activation> blas_activation(std::string_view name);

}  // namespace tw::tune
