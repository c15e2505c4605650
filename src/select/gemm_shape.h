// All that the choice of a GPU GEMM kernel depends on, and what a config means for a problem.
#pragma once

#include "common/gemm_config.h"
#include "core/matmul.h"

namespace tw::select {

// Whether TMA and 16-byte copies can address `matrix` as lines of `length` contiguous elements.
bool has_aligned_rows(const Matrix& matrix, int64_t rows, int64_t length);

struct OperandShape {
  bool k_major = true;  // K is the axis with the smaller stride
  bool aligned = true;  // that stride is 1, and the address and other strides are multiples of 16 B
  bool padded = false;  // each line may be read to the end of its last 16 bytes
  int64_t copies = 1;   // different matrices in the batch

  bool operator==(const OperandShape&) const = default;
};

struct GemmShape {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  int64_t batch_outer = 1;
  int64_t batch_inner = 1;
  DType dtype = DType::bf16;
  DType out_dtype = DType::bf16;
  OperandShape a;
  OperandShape b;
  bool simple_output = true;  // aligned rows, and no epilogue but alpha and a bias along N

  bool operator==(const GemmShape&) const = default;

  [[nodiscard]] int64_t batch() const { return batch_outer * batch_inner; }
};

// `problem` has no packed operand.
GemmShape shape_of(const Matmul& problem);

// A problem as one config's kernel meets it: after the swap, if the config has one.
struct GemmPlan {
  GemmConfig config;
  int64_t m = 0;
  int64_t n = 0;
  OperandShape a;
  OperandShape b;
  GemmLayout layout;
  DType out_dtype = DType::f32;  // the sums' own type if they go to slices
  int64_t steps = 0;             // tiles of K for each block
  int64_t cluster_rows = 0;      // clusters' worth of tiles in one output matrix
  int64_t cluster_columns = 0;
  int64_t clusters = 0;  // in all matrices and slices

  [[nodiscard]] bool relays_a() const { return !a.aligned || a.k_major != layout.a_k_major; }
  [[nodiscard]] bool relays_b() const { return !b.aligned || b.k_major != layout.b_k_major; }
};

GemmPlan plan_gemm(const GemmShape& shape, const GemmConfig& config);

int shared_bytes(const GemmPlan& plan, DType dtype);

}  // namespace tw::select
