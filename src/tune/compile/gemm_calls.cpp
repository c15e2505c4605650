#include "tune/compile/gemm_calls.h"

#include <array>

#include "tilewright/matmul.h"
#include "tune/compile/blanks.h"

namespace tw::tune {
namespace {

void multiply(Blanks& blanks, tw_matmul_args args) {
  tw_tensor out = {};
  require_ok(tw_matmul_output(&args, &out));
  args.out = blanks.like(out);
  require_ok(tw_matmul(nullptr, &args));
}

constexpr int large = 8192;

// As in a linear layer, both operands are contiguous along K.
tw_matmul_args large_product(Blanks& blanks, DType a, DType b) {
  const auto depth = [](DType dtype) {
    return dtype == DType::e2m1_x2 || dtype == DType::u4_x2 ? large / 2 : large;
  };
  return tw_default_matmul_args(blanks.matrix(a, large, depth(a)),
                                blanks.matrix(b, depth(b), large, true), nullptr);
}

// A scale of B covers `depth` by `width` elements, and one of A as deep a part of a row.
tw_matmul_args with_scales(Blanks& blanks, tw_matmul_args args, DType scales, int depth,
                           int width = 1) {
  args.scale_a = blanks.matrix(scales, large, large / depth);
  args.scale_b = blanks.matrix(scales, large / depth, large / width, true);
  return args;
}

void in_groups(Blanks& blanks, DType dtype) {
  constexpr int groups = 8;
  tw_tensor* experts = blanks.dense(dtype, {groups, large, large});
  std::swap(experts->strides[1], experts->strides[2]);
  tw_matmul_args args = large_product(blanks, dtype, dtype);
  args.b = experts;
  args.group_ends = blanks.dense(DType::i32, {groups});
  multiply(blanks, args);
}

// A layer's gradient of weights, its forward pass in training, and 4-bit weights.
void float_options(Blanks& blanks, DType dtype) {
  multiply(blanks, tw_default_matmul_args(blanks.matrix(dtype, large, large, true),
                                          blanks.matrix(dtype, large, large), nullptr));
  tw_matmul_args args = large_product(blanks, dtype, dtype);
  args.bias = blanks.dense(dtype, {large});
  args.activation = TW_ACTIVATION_GELU;
  args.pre_activation = blanks.matrix(dtype, large, large);
  multiply(blanks, args);

  args = large_product(blanks, dtype, DType::u4_x2);
  args.scale_b = blanks.matrix(dtype, large / 64, large);
  args.zero_b = blanks.like(*args.scale_b);
  multiply(blanks, args);
}

// Blocks of 128, MX and NVFP4; and E4M3 against E5M2, as in a backward pass.
void fp8_options(Blanks& blanks, DType dtype) {
  using enum DType;
  multiply(blanks, with_scales(blanks, large_product(blanks, dtype, dtype), f32, 128, 128));
  multiply(blanks, with_scales(blanks, large_product(blanks, dtype, dtype), e8m0, 32));
  multiply(blanks, with_scales(blanks, large_product(blanks, e2m1_x2, e2m1_x2), e4m3, 16));
  const DType wide = dtype == e4m3 ? e5m2 : e5m2_fnuz;
  multiply(blanks, large_product(blanks, dtype, wide));
  multiply(blanks, large_product(blanks, wide, dtype));
}

}  // namespace

void call_gemm(tw_device device, const std::string& type) {
  constexpr std::array sizes = {1, 16, 63, 64, 128, 256, 512, 1024, 2048, 4096, 16384};
  const DType dtype = parse_dtype(type);
  for (const bool transposes_b : {true, false}) {
    for (const int m : sizes) {
      for (const int n : sizes) {
        for (const int k : sizes) {
          Blanks blanks(device);
          multiply(blanks,
                   tw_default_matmul_args(blanks.matrix(dtype, m, k),
                                          blanks.matrix(dtype, k, n, transposes_b), nullptr));
        }
      }
    }
  }
}

void call_gemm_options(tw_device device, const std::string& type) {
  const DType dtype = parse_dtype(type);
  Blanks blanks(device);
  in_groups(blanks, dtype);
  if (info(dtype).size > 1) {
    float_options(blanks, dtype);
    return;
  }
  multiply(blanks, with_scales(blanks, large_product(blanks, dtype, dtype), DType::f32, large));
  if (dtype != DType::i8) {
    fp8_options(blanks, dtype);
  }
}

}  // namespace tw::tune
