// Matmul on seeded random mixes of all that the other tests vary one at a time.
#include "conformance/matmul_suite.h"
#include "tune/random.h"

namespace tw::test {
namespace {

using tune::batches;
using tune::columns;
using tune::rows;
using tune::Sizes;

Layout random_layout(tune::Random& random, bool is_input) {
  return {.transposed = random.one_in(2),
          .interleaved = random.one_in(4),
          .step = random.one_in(8) ? 2 : 1,
          .padding = random.choice({0, 0, 1, 24}),
          .alignment = random.choice({1, 16, 16}),
          .offset = random.one_in(4) ? random.between(1, 7) : 0,
          .reversed = random.one_in(8) ? static_cast<unsigned>(random.between(1, 15)) : 0,
          .repeated = is_input && random.one_in(10) ? random.choice({rows, columns, batches}) : 0};
}

// Some of the last axes of `shape`, with some of those cut to size 1.
Sizes random_broadcast(tune::Random& random, const Sizes& shape) {
  Sizes part(shape.begin() + random.between(0, std::ssize(shape)) / 2, shape.end());
  for (int64_t& size : part) {
    size = random.one_in(4) ? 1 : size;
  }
  return part;
}

MatmulCase random_case(uint64_t seed, DType dtype) {
  tune::Random random(seed);
  const auto size = [&] { return random.between(1, random.choice({8, 70, 300})); };
  const Sizes batch = random.choice<Sizes>({{}, {}, {3}, {2, 2}});
  MatmulCase problem = {.m = size(),
                        .n = size(),
                        .k = size(),
                        .dtype = dtype,
                        .a_batch = random_broadcast(random, batch),
                        .b_batch = random.one_in(3) ? Sizes{} : random_broadcast(random, batch),
                        .a = random_layout(random, true),
                        .b = random_layout(random, true),
                        .out = random_layout(random, false),
                        .alpha = random.choice({1.0, 1.0, -0.3}),
                        .seed = seed};
  problem.packed = problem.b_batch.empty() && random.one_in(3);
  const auto addend = [&] {
    return Addend{.shape = random_broadcast(random, problem.out_shape()),
                  .dtype = random.choice({problem.output_type(), DType::f32, dtype}),
                  .layout = random_layout(random, true)};
  };
  if (random.one_in(3)) {
    problem.beta = random.choice({1.0, -1.7});
    problem.c = addend();
    problem.in_place = random.one_in(2);
  }
  if (random.one_in(3)) {
    problem.bias = addend();
  }
  const int last = info(dtype).is_float() ? TW_ACTIVATION_SILU : TW_ACTIVATION_RELU;
  problem.activation = static_cast<tw_activation>(random.one_in(2) ? random.between(0, last) : 0);
  return problem;
}

// --gtest_random_seed=N draws other cases.
TEST_P(MatmulConformance, RandomCases) {
  constexpr uint64_t count = 60;
  const uint64_t first = count * GTEST_FLAG_GET(random_seed);
  for (uint64_t seed = first; seed < first + count; ++seed) {
    expect_right(random_case(seed, dtype()));
  }
}

}  // namespace
}  // namespace tw::test
