// Compiles Hopper's kernels with options that targets_test.cpp leaves out, and reads NVRTC's
// reports.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>

#include "core/error.h"
#include "gpu/attention_kernels.h"
#include "gpu/conv_passes.h"
#include "gpu/linear_kernels.h"
#include "gpu/matmul_kernels.h"
#include "gpu/nvrtc.h"
#include "gpu/relayout.h"
#include "gpu/row_kernels.h"
#include "select/attention_pick.h"
#include "select/gemm_pick.h"
#include "select/gpus.h"
#include "select/linear_pick.h"

namespace tw::test {
namespace {

using gpu::KernelSource;
using testing::HasSubstr;
using testing::Not;

bool may_skip() {
  return std::getenv("CI") == nullptr;
}

constexpr const char* no_spill = " 0 bytes stack frame, 0 bytes spill stores";

// Returns the compiler's report.
std::string compile_cleanly(const KernelSource& kernel, const select::GpuTarget& target) {
  std::string log = gpu::compile_with_nvrtc(kernel, target.name).log;
  EXPECT_THAT(log, Not(HasSubstr("warning"))) << kernel.type;
  // What ptxas says when it serialises wgmma or ignores setmaxnreg.
  EXPECT_THAT(log, Not(HasSubstr("Performance Loss"))) << kernel.type;
  return log;
}

template <class Test>
class NeedsNvrtc : public Test {
  void SetUp() override {
    try {
      gpu::compile_with_nvrtc(gpu::relayout_kernel(DType::f32), "sm_80");
    } catch (const Error& error) {
      const bool is_missing =
          std::string_view(error.what()).find("was not found") != std::string::npos;
      ASSERT_TRUE(is_missing && may_skip()) << error.what();
      GTEST_SKIP() << error.what();
    }
  }
};

using GeneralMatmulKernels = NeedsNvrtc<testing::Test>;

TEST_F(GeneralMatmulKernels, ThoseForLargeProductsCompileWithNoSpill) {
  using select::Coded;
  const auto large = [](DType dtype, GemmFinish finish, std::optional<DType> stored, Coded coded) {
    const select::OperandShape operand = {.stored = stored, .coded = coded};
    return select::GemmShape{.m = 8192,
                             .n = 8192,
                             .k = 8192,
                             .dtype = dtype,
                             .out_dtype = stored ? DType::bf16 : dtype,
                             .a = operand,
                             .b = operand,
                             .finish = finish};
  };
  for (const auto& shape :
       {large(DType::bf16, GemmFinish::scaled, DType::e4m3, Coded::no),
        large(DType::f32, GemmFinish::basic, DType::e5m2, Coded::by_wide_blocks),
        large(DType::f64, GemmFinish::whole, {}, Coded::no)}) {
    const KernelSource kernel = gpu::gemm_kernel(select::pick_gemm(shape, h100(), ""));
    EXPECT_THAT(compile_cleanly(kernel, h100()), HasSubstr(no_spill)) << kernel.type;
  }
  // Before sm_90, f64 has another matrix instruction.
  const select::GemmShape f64 = large(DType::f64, GemmFinish::whole, {}, Coded::no);
  EXPECT_THAT(compile_cleanly(gpu::gemm_kernel(select::pick_gemm(f64, a100(), "")), a100()),
              HasSubstr(no_spill));
}

using AttentionKernels = NeedsNvrtc<testing::Test>;

std::vector<KernelSource> passes(const Attention& problem, const select::GpuTarget& target) {
  std::vector<select::AttentionPlan> plans = {select::pick_attention(problem, target, "")};
  if (!problem.eight_bit) {
    std::ranges::copy(select::pick_attention_backward(problem, target, ""),
                      std::back_inserter(plans));
  }
  std::vector<KernelSource> kernels;
  kernels.reserve(plans.size());
  for (const select::AttentionPlan& plan : plans) {
    kernels.push_back(gpu::attention_kernel(plan.config, problem.q.dtype, problem.q.dtype));
  }
  return kernels;
}

TEST_F(AttentionKernels, PlainHopperOnesCompileWithNoSpill) {
  std::vector<KernelSource> kernels = {gpu::key_means_kernel(DType::bf16),
                                       gpu::quantize_kernel(DType::bf16, 128)};
  for (const auto& [head_size, eight_bit] :
       {std::pair{64, false}, {128, false}, {256, false}, {128, true}}) {
    Attention problem =
        attention_problem(head_size == 128 ? DType::f16 : DType::bf16, 4096, head_size);
    problem.eight_bit = eight_bit;
    std::ranges::copy(passes(problem, h100()), std::back_inserter(kernels));
  }
  for (const KernelSource& kernel : kernels) {
    EXPECT_THAT(compile_cleanly(kernel, h100()), HasSubstr(no_spill)) << kernel.type;
  }
}

TEST_F(AttentionKernels, DecodingCompilesWithNoSpill) {
  Attention problem = attention_problem(DType::f16, 4096, 128);
  problem.queries = 1;
  problem.key_lengths.data = &problem.keys;
  const AttentionConfig config = select::pick_attention(problem, h100(), "").config;
  ASSERT_TRUE(config.decodes());
  EXPECT_THAT(compile_cleanly(gpu::attention_kernel(config, DType::f16, DType::f16), h100()),
              HasSubstr(no_spill));
}

TEST_F(AttentionKernels, OptionsDoNotSerialiseTheProducts) {
  Attention problem = attention_problem(DType::bf16, 4096, 128);
  problem.key_lengths.data = &problem.keys;
  problem.mask = {.data = &problem, .dtype = DType::boolean};
  for (const KernelSource& kernel : passes(problem, h100())) {
    EXPECT_THAT(compile_cleanly(kernel, h100()), HasSubstr(kernel.name));
  }
}

using LinearKernels = NeedsNvrtc<testing::Test>;

TEST_F(LinearKernels, ThoseOfALlamaLayerCompileWithNoSpill) {
  const auto compile = [](const select::GpuTarget& target, const char* type, int m, int n, int k,
                          const gpu::InputKind& input, const OutputFormat& output) {
    const select::LinearShape shape = {&weight_type_named(type), m, n, k, input.norm != Norm::none};
    const KernelSource kernel =
        gpu::linear_kernel(*shape.type, select::pick_linear(shape, target, ""), input, k, output);
    std::string log = compile_cleanly(kernel, target);
    EXPECT_THAT(log, HasSubstr(no_spill)) << kernel.type;
    return log;
  };
  const OutputFormat rope = {.is_plain = true, .dtype = DType::f16, .has_rope = true};
  const OutputFormat residual = {.is_plain = true, .has_residual = true};
  const gpu::InputKind normalised = {DType::f32, 4, Norm::rms, true};
  // With fewer registers, two of its blocks would fit on a processor.
  const OutputFormat gate = {true, DType::bf16, Activation::silu, true};
  EXPECT_THAT(compile(h100(), "q4_0", 1, 28672, 4096, normalised, gate),
              HasSubstr("Used 64 registers"));
  compile(h100(), "q4_k", 1, 6144, 4096, normalised, rope);
  compile(h100(), "q4_0", 1, 4096, 14336, {DType::bf16, 8}, residual);
  compile(h100(), "q6_k", 64, 4096, 4096, {}, residual);
  compile(h100(), "q4_k", 2048, 6144, 4096, {}, rope);
  compile(a100(), "iq4_xs", 8, 4096, 4096, {}, residual);
}

using RowKernels = NeedsNvrtc<testing::Test>;

// From a hexadecimal digit for each operand's type.
uint64_t row_types(uint64_t digits) {
  return digits == 0 ? 0 : row_types(digits >> 4) << RowConfig::type_bits | (digits & 15);
}

TEST_F(RowKernels, CompileWithNoSpill) {
  const auto kernel = [](RowOp op, uint64_t types, int steps, uint32_t sums = 0) {
    const RowConfig config = {256, 256, 8, steps, 1, 1, row_types(types), sums};
    return op == RowOp::adamw || op == RowOp::square_sum
               ? gpu::row_list_kernel(op, config, long_row_list)
               : gpu::row_kernel(op, {&config, 1});
  };
  for (const KernelSource& source :
       {kernel(RowOp::norm, 0x1133333333, 4), kernel(RowOp::norm_backward, 0x300333303, 2, 3),
        kernel(RowOp::gate_backward, 0x33333, 2), kernel(RowOp::rope, 0x333001553, 0),
        kernel(RowOp::cross_entropy, 0x1183, 0), kernel(RowOp::adamw, 0x11113311, 1),
        kernel(RowOp::square_sum, 0x13, 0), gpu::add_strips_kernel()}) {
    EXPECT_THAT(compile_cleanly(source, h100()), HasSubstr(no_spill)) << source.type;
  }
}

using ConvKernels = NeedsNvrtc<testing::Test>;

TEST_F(ConvKernels, ThoseForLargeLayersCompileWithNoSpill) {
  const auto large = [](bool is_weight_gradient, const char* loop) {
    const select::ConvShape shape = {.is_weight_gradient = is_weight_gradient,
                                     .places = 200704,
                                     .taps = 9,
                                     .groups = 1,
                                     .channels = 256,
                                     .filters = 256,
                                     .out_dtype = is_weight_gradient ? DType::f32 : DType::bf16,
                                     .suits_tma = true};
    return gpu::windows_kernel(select::pick_conv(shape, h100(), loop).gemm);
  };
  for (const KernelSource& kernel :
       {large(false, "hopper"), large(true, "hopper"), large(false, "portable"),
        gpu::depthwise_kernel(DType::bf16, DType::bf16, {.width = 4, .length = 8, .taps = 7}),
        gpu::depthwise_weights_kernel(DType::bf16, {.width = 4, .length = 8, .taps = 7}, true),
        gpu::place_relayout_kernel(DType::bf16, true)}) {
    EXPECT_THAT(compile_cleanly(kernel, h100()), HasSubstr(no_spill)) << kernel.type;
  }
}

}  // namespace
}  // namespace tw::test
