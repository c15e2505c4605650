// Matmul's C functions: what they refuse, and what they take. Results are the conformance suite's.
#include <gtest/gtest.h>

#include <complex>

#include "api/c_caller.h"
#include "api/refusal.h"
#include "core/device.h"
#include "tune/matmul_trial.h"

namespace tw::test {
namespace {

using tune::Addend;
using tune::Sizes;

constexpr tw_device missing_gpu = {TW_CUDA, 9999};

tw_tensor shaped(const tw_tensor& view, const Sizes& shape) {
  return dense_tensor(view.data, DType{view.dtype}, view.device, shape);
}

// A valid call, out[4, 6] = a[4, 5] @ b[5, 6] + c + bias, for each test to spoil.
class MatmulArguments : public testing::Test {
 protected:
  // Also checks that the output is untouched, and makes the call valid again.
  testing::AssertionResult is_refused(tw_status status, std::string_view cause) {
    const tw_status found = tw_matmul(&context, &args);
    EXPECT_TRUE(trial.out.matches_device()) << cause;
    context = tw_default_context(cpu_device);
    call = trial.call();
    args = call.args();
    return refused(found, status, cause);
  }

  testing::AssertionResult is_refused(std::string_view cause) {
    return is_refused(TW_ERROR_ARGUMENT, cause);
  }

  tw_context context = tw_default_context(cpu_device);
  tune::MatmulTrial trial{
      context, {.m = 4, .n = 6, .k = 5, .beta = 1, .c = Addend{{4, 6}}, .bias = Addend{{6}}}};
  tune::MatmulCall call = trial.call();
  tw_matmul_args args = call.args();
};

TEST_F(MatmulArguments, TheUnspoiltCallIsTakenEvenWithNoContext) {
  ASSERT_EQ(tw_matmul(nullptr, &args), TW_OK) << tw_last_error();
  EXPECT_EQ(trial.check().failure, "");
}

TEST_F(MatmulArguments, BoolIsNoNumber) {
  call.a.dtype = call.b.dtype = TW_BOOL;
  EXPECT_TRUE(is_refused(TW_ERROR_TYPE, "a has type bool"));
  call.out.dtype = TW_BOOL;
  EXPECT_TRUE(is_refused(TW_ERROR_TYPE, "out has type bool"));
  call.c.value().dtype = TW_BOOL;
  EXPECT_TRUE(is_refused(TW_ERROR_TYPE, "c has type bool"));
  call.bias.value().dtype = TW_BOOL;
  EXPECT_TRUE(is_refused(TW_ERROR_TYPE, "bias has type bool"));
}

TEST_F(MatmulArguments, NullPointers) {
  EXPECT_TRUE(refused(tw_matmul(&context, nullptr), TW_ERROR_ARGUMENT, "args is null"));
  args.a = nullptr;
  EXPECT_TRUE(is_refused("a is null"));
  args.b = nullptr;
  EXPECT_TRUE(is_refused("b is null"));
  args.out = nullptr;
  EXPECT_TRUE(is_refused("out is null"));
  args.c = nullptr;
  EXPECT_TRUE(is_refused("beta is 1 but c is missing"));
  call.b.data = nullptr;
  EXPECT_TRUE(is_refused("b has shape [5, 6] but its data pointer is null"));
  const tw_allocator allocator = {};
  context.allocator = &allocator;
  EXPECT_TRUE(is_refused("context.allocator has a null function"));
}

TEST_F(MatmulArguments, ShapesThatDisagree) {
  call.b = shaped(call.b, {4, 6});
  EXPECT_TRUE(is_refused("a has shape [4, 5] and b has shape [4, 6]; expected b to have 5 rows"));
  call.out = shaped(call.out, {6, 4});
  EXPECT_TRUE(is_refused("out has shape [6, 4]; expected [4, 6]"));
  call.out = shaped(call.out, {1, 4, 6});
  EXPECT_TRUE(is_refused("out has shape [1, 4, 6]; expected [4, 6]"));
  call.a = shaped(call.a, {2, 2, 5});
  call.b = shaped(call.b, {3, 5, 2});
  EXPECT_TRUE(is_refused("expected batches that broadcast"));
  call.bias = shaped(trial.c.value().on_device(), {4});
  EXPECT_TRUE(is_refused("bias has shape [4]; expected one that broadcasts to out's, [4, 6]"));
  call.c = shaped(trial.c.value().on_device(), {1, 4, 6});
  EXPECT_TRUE(is_refused("c has shape [1, 4, 6]"));
}

TEST_F(MatmulArguments, MalformedTensors) {
  call.a.rank = 0;
  EXPECT_TRUE(is_refused("a is a scalar"));
  call.a.rank = TW_MAX_RANK + 1;
  EXPECT_TRUE(is_refused("a has rank 9; expected 0 to 8"));
  call.a = tw_dense_tensor(call.a.data, TW_F32, cpu_device, 2, nullptr);
  EXPECT_TRUE(is_refused("a has rank -1"));
  call.a.shape[0] = -4;
  EXPECT_TRUE(is_refused("expected no negative size"));
  call.a.data = static_cast<char*>(call.a.data) + 2;
  EXPECT_TRUE(is_refused("aligned to 4 bytes for f32"));
}

TEST_F(MatmulArguments, SizesPastTheLimits) {
  call.a.shape[0] = int64_t{TW_MAX_MATMUL_SIZE} + 1;
  EXPECT_TRUE(is_refused("expected at most 2000000000 rows and columns"));
  call.a.strides[0] = std::numeric_limits<int64_t>::min();
  EXPECT_TRUE(is_refused("expected at most 2^60 bytes"));
  call.a = shaped(call.a, {int64_t{1} << 32, int64_t{1} << 32, 4, 5});
  EXPECT_TRUE(is_refused("expected at most 2^60 bytes"));
}

TEST_F(MatmulArguments, Types) {
  call.a.dtype = 0;
  EXPECT_TRUE(is_refused(TW_ERROR_TYPE, "a has type 0; expected a tw_dtype"));
  call.b.dtype = TW_BF16;
  EXPECT_TRUE(is_refused(TW_ERROR_TYPE, "a has type f32 and b has type bf16"));
  call.a.dtype = call.b.dtype = TW_I32;
  EXPECT_TRUE(is_refused(TW_ERROR_TYPE, "a has type i32"));
  call.out.dtype = TW_I32;
  EXPECT_TRUE(is_refused(TW_ERROR_TYPE, "out has type i32"));
  call.out.dtype = TW_E8M0;
  EXPECT_TRUE(is_refused(TW_ERROR_TYPE, "out has type e8m0"));
}

TEST_F(MatmulArguments, Options) {
  args.activation = 99;
  EXPECT_TRUE(is_refused("activation is 99"));
  args.activation = TW_ACTIVATION_CLAMP;
  args.activation_arguments[1] = -1;
  EXPECT_TRUE(is_refused("expected a clamp's lower end first"));
  args.struct_size = 8;
  EXPECT_TRUE(is_refused("args.struct_size is 8"));
  context.struct_size = 0;
  EXPECT_TRUE(is_refused("context.struct_size is 0"));
  context.kernel = "no-such-family";
  EXPECT_TRUE(is_refused("no-such-family"));
}

TEST_F(MatmulArguments, ScalesThatDoNotFit) {
  const tw_tensor numbers = trial.c.value().on_device();
  const tw_tensor five = shaped(numbers, {5});
  args.scale_a = &five;
  EXPECT_TRUE(
      is_refused("scale_a has shape [5] and a has shape [4, 5]; expected a scale for each"));
  const tw_tensor shallow = shaped(numbers, {2, 6});
  args.scale_b = &shallow;
  EXPECT_TRUE(is_refused("at least 8 along K"));
  const tw_tensor batch = shaped(numbers, {2, 4, 1});
  args.scale_a = &batch;
  EXPECT_TRUE(is_refused("expected a batch that broadcasts to []"));
  args.zero_b = &five;
  EXPECT_TRUE(is_refused("zero_b is given without scale_b"));
  const tw_tensor two = shaped(numbers, {2});
  args.scale_a = &two;
  EXPECT_TRUE(is_refused("expected a scale for each line"));
  args.scale = &five;
  EXPECT_TRUE(is_refused("scale has shape [5]; expected one that broadcasts"));
  args.scale_out = &five;
  EXPECT_TRUE(is_refused("scale_out has shape [5]; expected one element"));
}

TEST_F(MatmulArguments, FurtherOutputs) {
  const tw_tensor in_out = shaped(call.out, {});
  args.amax = &in_out;
  EXPECT_TRUE(is_refused("out overlaps amax"));
  args.pre_activation = &call.c.value();
  EXPECT_TRUE(is_refused("pre_activation overlaps c"));
  args.is_gradient = 1;
  EXPECT_TRUE(is_refused("pre_activation is null"));
  tune::Operand sums(cpu_device, DType::f32, Sizes{4});
  const tw_tensor four = sums.on_device();
  args.bias_gradient = &four;
  EXPECT_TRUE(is_refused("bias_gradient has shape [4]; expected [6]"));
  args.bias_gradient = &four;
  args.bias_source = 4;
  EXPECT_TRUE(is_refused("bias_source is 4"));
  args.rounding_seed = &four;
  EXPECT_TRUE(is_refused(TW_ERROR_TYPE, "at most 16 bits for stochastic rounding"));
}

TEST_F(MatmulArguments, GroupsListsAndSparsity) {
  args.group_ends = &call.bias.value();
  EXPECT_TRUE(is_refused("expected [M, K] and [G, K, N]"));
  args.group_rows = &call.bias.value();
  EXPECT_TRUE(is_refused("expected G groups of matrices"));
  args.indirect = TW_INDIRECT_A;
  EXPECT_TRUE(is_refused("a is indirect, with shape [4, 5]; expected 3 axes"));
  args.indirect = 16;
  EXPECT_TRUE(is_refused("indirect is 16"));
  args.positions_a = &call.bias.value();
  EXPECT_TRUE(is_refused("a is sparse, with 5 elements"));
  args.precision = 3;
  EXPECT_TRUE(is_refused("precision is 3"));
}

TEST_F(MatmulArguments, DevicesThatDisagree) {
  call.b.device = {TW_CUDA, 0};
  EXPECT_TRUE(is_refused("b is on cuda:0; expected cpu"));
  call.out.device = {TW_HIP, 1};
  EXPECT_TRUE(is_refused("out is on hip:1; expected cpu"));
  call.bias.value().device = {TW_CUDA, 0};
  EXPECT_TRUE(is_refused("bias is on cuda:0; expected cpu"));
  context.device = {TW_CUDA, 0};
  EXPECT_TRUE(is_refused("a is on cpu; expected cuda:0"));
}

TEST_F(MatmulArguments, DeviceThatIsMissing) {
  for (tw_tensor* view : {&call.a, &call.b, &call.out, &call.c.value(), &call.bias.value()}) {
    view->device = missing_gpu;
  }
  context.device = missing_gpu;
  const std::string cause = tw_device_count(TW_CUDA) == 0 ? tw_last_error() : "does not exist";
  EXPECT_TRUE(is_refused(TW_ERROR_NO_DEVICE, cause));
}

TEST_F(MatmulArguments, OutputThatOverlaps) {
  call.a.data = static_cast<float*>(call.out.data) + 23;
  EXPECT_TRUE(is_refused("out overlaps a"));
  call.b.data = static_cast<float*>(call.out.data) - 29;
  EXPECT_TRUE(is_refused("out overlaps b"));
  call.c.value().data = static_cast<float*>(call.out.data) + 1;
  EXPECT_TRUE(is_refused("out overlaps c"));
  call.c = shaped(call.out, {6});
  EXPECT_TRUE(is_refused("out overlaps c"));
  call.bias = call.out;
  EXPECT_TRUE(is_refused("out overlaps bias"));
  call.out.strides[0] = 0;
  EXPECT_TRUE(is_refused("out overlaps itself"));
  call.out.strides[0] = 5;
  EXPECT_TRUE(is_refused("out overlaps itself"));
}

TEST_F(MatmulArguments, PackedWeights) {
  const tune::Packed packed = tune::pack(context, call.b);
  args.packed_b = packed.get();
  EXPECT_TRUE(is_refused("both b and packed_b are given"));
  args.b = nullptr;
  args.packed_b = packed.get();
  call.a = shaped(call.a, {4, 4});
  EXPECT_TRUE(is_refused("expected b to have 4 rows"));
  args.b = nullptr;
  args.packed_b = packed.get();
  call.a.dtype = TW_F16;
  EXPECT_TRUE(is_refused(TW_ERROR_TYPE, "a has type f16 and b has type f32"));
}

TEST_F(MatmulArguments, PackingRefusesAllButAMatrix) {
  tw_packed* packed = nullptr;
  EXPECT_TRUE(refused(tw_pack(nullptr, nullptr, &packed), TW_ERROR_ARGUMENT, "b is null"));
  EXPECT_TRUE(refused(tw_pack(nullptr, &call.b, nullptr), TW_ERROR_ARGUMENT, "packed is null"));
  const tw_tensor batch = shaped(call.b, {2, 5, 3});
  EXPECT_TRUE(refused(tw_pack(nullptr, &batch, &packed), TW_ERROR_ARGUMENT, "expected a matrix"));
  EXPECT_EQ(packed, nullptr);
  tw_packed_free(packed);
}

TEST_F(MatmulArguments, PackingMoreThanMemoryHolds) {
  tw_tensor repeated = shaped(call.b, {1 << 28, 1 << 28});
  std::ranges::fill(repeated.strides, 0);
  tw_packed* packed = nullptr;
  EXPECT_TRUE(refused(tw_pack(nullptr, &repeated, &packed), TW_ERROR_MEMORY, "memory"));
  EXPECT_EQ(packed, nullptr);
}

TEST_F(MatmulArguments, EmptyTensorsNeedNoData) {
  call.a = dense_tensor(nullptr, DType::f32, cpu_device, Sizes{0, 5});
  call.out = dense_tensor(nullptr, DType::f32, cpu_device, Sizes{0, 6});
  args = tw_default_matmul_args(&call.a, &call.b, &call.out);
  EXPECT_EQ(tw_matmul(&context, &args), TW_OK) << tw_last_error();
  EXPECT_STREQ(tw_last_kernel(), "none");
}

TEST_F(MatmulArguments, OutputIsDescribed) {
  call.a = shaped(call.a, {2, 1, 2, 5});
  call.b = shaped(call.b, {3, 5, 2});
  call.a.dtype = call.b.dtype = TW_I8;
  tw_tensor out = {};
  ASSERT_EQ(tw_matmul_output(&args, &out), TW_OK) << tw_last_error();
  EXPECT_EQ(out.dtype, TW_I32);
  EXPECT_EQ(out.device, cpu_device);
  EXPECT_EQ(Sizes(out.shape, out.shape + out.rank), (Sizes{2, 3, 2, 2}));
  EXPECT_EQ(Sizes(out.strides, out.strides + out.rank), (Sizes{12, 4, 2, 1}));
  EXPECT_TRUE(refused(tw_matmul_output(&args, nullptr), TW_ERROR_ARGUMENT, "out is null"));
}

TEST(Matmul, ConjugatesComplexOperands) {
  alignas(8) std::complex<float> a = {1, 2};
  alignas(8) std::complex<float> b = {3, 5};
  alignas(8) std::complex<float> out;
  const auto view = [](std::complex<float>& number) {
    return dense_tensor(&number, DType::complex_f32, cpu_device, Sizes{1, 1});
  };
  const std::array views = {view(a), view(b), view(out)};
  tw_matmul_args args = tw_default_matmul_args(views.data(), &views[1], &views[2]);
  for (const int conjugates : {0, 1, 2, 3}) {
    args.conjugates_a = conjugates % 2;
    args.conjugates_b = conjugates / 2;
    ASSERT_EQ(tw_matmul(nullptr, &args), TW_OK) << tw_last_error();
    EXPECT_EQ(out, (args.conjugates_a ? conj(a) : a) * (args.conjugates_b ? conj(b) : b));
  }
}

TEST(Matmul, CanBeCalledFromC) {
  std::array<float, 4> out = {};
  ASSERT_EQ(multiply_in_c(out.data()), TW_OK) << tw_last_error();
  EXPECT_EQ(out, (std::array<float, 4>{31, 302, 64, 605}));
}

}  // namespace
}  // namespace tw::test
