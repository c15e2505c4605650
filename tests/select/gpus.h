// GPUs to pick kernels for, and seeded problems to pick them for, where there is no GPU.
#pragma once

#include <cmath>
#include <random>

#include "common/attention.h"
#include "select/gemm_shape.h"
#include "select/gpu_target.h"

namespace tw::test {

inline select::GpuTarget h100() {
  return {.name = "sm_90a", .lanes = 32, .processors = 132, .shared_bytes = 227 * 1024};
}
inline select::GpuTarget a100() {
  return {.name = "sm_80", .lanes = 32, .processors = 108, .shared_bytes = 163 * 1024};
}
inline select::GpuTarget rtx4090() {
  return {.name = "sm_89", .lanes = 32, .processors = 128, .shared_bytes = 99 * 1024};
}
inline select::GpuTarget mi300x() {
  return {.name = "gfx942", .lanes = 64, .processors = 304, .shared_bytes = 64 * 1024};
}
inline select::GpuTarget rx7900() {
  return {.name = "gfx1100", .lanes = 32, .processors = 48, .shared_bytes = 64 * 1024};
}

// Sizes are spread evenly in their logarithm, from 1 to 32,768.
inline select::GemmShape random_shape(std::mt19937& random, DType dtype) {
  const auto size = [&](double most) {
    return std::llround(std::exp(std::uniform_real_distribution<>(0, std::log(most))(random)));
  };
  const auto coin = [&] { return random() % 2 == 0; };
  return {.m = size(32768),
          .n = size(32768),
          .k = size(32768),
          .batch_outer = random() % 8 == 0 ? size(8) : 1,
          .batch_inner = random() % 4 == 0 ? size(64) : 1,
          .dtype = dtype,
          .out_dtype = dtype == DType::i8 ? DType::i32 : dtype,
          .a = {.k_major = coin(), .aligned = true},
          .b = {.k_major = coin(), .aligned = true},
          .simple_output = coin()};
}

// Plain attention over enough heads to fill a GPU. Only a picker may look at it.
inline Attention attention_problem(DType dtype, int length, int head_size) {
  static int nowhere = 0;
  Attention problem;
  problem.batch = 8;
  problem.heads = 32;
  problem.key_heads = 8;
  problem.queries = problem.keys = length;
  problem.head_size = problem.value_size = head_size;
  problem.q = problem.k = {.data = &nowhere, .dtype = dtype};
  return problem;
}

}  // namespace tw::test
