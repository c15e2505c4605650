// All that the choice of a GPU GEMM kernel depends on, and what a config means for a problem.
#pragma once

#include <optional>

#include "common/gemm_config.h"
#include "common/stream_k.h"
#include "core/general_matmul.h"
#include "select/gpu_target.h"

namespace tw::select {

// Whether TMA and 16-byte copies can address `matrix` as lines of `length` contiguous elements.
bool has_aligned_rows(const Matrix& matrix, int64_t rows, int64_t length);

// What stands between an operand's elements and its values.
enum class Coded {
  no,
  by_wide_blocks,    // f32 scales of blocks that are at least 64 lines by 128 of K
  by_narrow_blocks,  // the same with fewer lines
  otherwise,
};

struct OperandShape {
  bool k_major = true;  // K is the axis with the smaller stride
  bool aligned = true;  // that stride is 1, and the address and other strides are multiples of 16 B
  bool padded = false;  // each line may be read to the end of its last 16 bytes
  int64_t copies = 1;   // different matrices in the batch
  std::optional<DType> stored = {};  // its type, if that is not the one that is multiplied
  Coded coded = Coded::no;

  auto operator<=>(const OperandShape&) const = default;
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
  bool simple_output = true;  // aligned rows, and of an Epilogue only alpha and a bias along N
  GemmFinish finish = GemmFinish::basic;
  MatmulPrecision precision = MatmulPrecision::full;
  int64_t groups = 0;  // more than 1 if they share the m rows; 1 if each matrix of the batch is one
  bool is_fallback = false;    // it runs only if f32 operands turn out not to split
  bool is_native_fp8 = false;  // a MatrixStep of the GPU multiplies both operands as they are

  auto operator<=>(const GemmShape&) const = default;

  [[nodiscard]] int64_t batch() const { return batch_outer * batch_inner; }

  // Whether wgmma can multiply both operands as the FP8 that they are.
  [[nodiscard]] bool is_plain_fp8() const;

  [[nodiscard]] bool keeps_fp8(MainLoop loop) const {
    return loop == MainLoop::hopper ? is_plain_fp8() : is_native_fp8;
  }
};

// `problem` has no packed operand.
GemmShape shape_of(const GeneralMatmul& problem, const GpuTarget& target);

// A problem as one config's kernel meets it: after the swap, if the config has one.
struct GemmPlan {
  GemmConfig config;
  int64_t m = 0;
  int64_t n = 0;
  OperandShape a;
  OperandShape b;
  GemmLayout layout;
  DType a_dtype = DType::f32;  // as the loop reads them; f32 is TF32 on Hopper
  DType b_dtype = DType::f32;
  bool decodes_a = false;  // the relayout does more than copy
  bool decodes_b = false;
  DType out_dtype = DType::f32;  // the sums' own type if they go to slices
  int64_t steps = 0;             // tiles of K for each block
  int64_t cluster_rows = 0;      // clusters' worth of tiles in one output matrix
  int64_t cluster_columns = 0;
  int64_t clusters = 0;  // in all matrices and slices

  [[nodiscard]] bool relays_a() const {
    return !layout.gathers_a && (!a.aligned || a.k_major != layout.a_k_major);
  }
  [[nodiscard]] bool relays_b() const {
    return !layout.gathers_b && (!b.aligned || b.k_major != layout.b_k_major);
  }
};

GemmPlan plan_gemm(const GemmShape& shape, const GemmConfig& config);

// Bytes in the elements that a loop reads.
int element_size(const GemmShape& shape, MainLoop loop);

GemmSumming summing_of(const GemmShape& shape, MainLoop loop);

// For a plan with Stream-K, on a GPU that runs this many of its clusters at once.
StreamK stream_of(const GemmPlan& plan, int64_t workers);

int shared_bytes(const GemmPlan& plan);

}  // namespace tw::select
