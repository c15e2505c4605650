// Every loop on every instruction that this machine has, whether or not the library would pick it.
#include <algorithm>
#include <random>

#include "conformance/matmul_suite.h"
#include "core/device.h"
#include "core/tensor.h"
#include "cpu/isa/ports.h"
#include "cpu/matmul/route.h"

namespace tw::test {
namespace {

class CpuLoop : public MatmulConformance {
 protected:
  void TearDown() override { tw_set_thread_count(0); }

  static bool is_dot() { return GetParam().family.ends_with("dot"); }

  // The dot loop takes only a b that is contiguous along K.
  static MatmulCase fitted(MatmulCase problem) {
    problem.b.transposed = problem.b.transposed || is_dot();
    problem.packed = problem.packed && !is_dot();
    return problem;
  }

  // A row of values through the epilogue alone, as the bias of a product with no K.
  template <class To, class From>
  static std::vector<To> convert(std::vector<From> values, DType from, DType to) {
    const auto count = static_cast<int64_t>(values.size());
    std::vector<To> results(count);
    run({.a = dense_tensor(nullptr, dtype(), cpu_device, std::array<int64_t, 2>{1, 0}),
         .b = dense_tensor(nullptr, dtype(), cpu_device, std::array<int64_t, 2>{0, count}),
         .out = dense_tensor(results.data(), to, cpu_device, std::array<int64_t, 2>{1, count}),
         .bias = dense_tensor(values.data(), from, cpu_device, std::array{count})});
    return results;
  }

  template <class T>
  static void expect_exact_conversions(DType type);
};

std::vector<Target> loop_targets() {
  std::vector<Target> targets;
  for (const auto port : cpu::ports) {
    for (const cpu::Kernels& kernels : port()) {
      for (const std::string_view loop : cpu::loop_names) {
        if (kernels.is_available()) {
          targets.push_back(
              {cpu_device, std::string(kernels.name) + ' ' + std::string(loop), kernels.dtype});
        }
      }
    }
  }
  return targets;
}

INSTANTIATE_TEST_SUITE_P(, CpuLoop, testing::ValuesIn(loop_targets()), TargetName());

TEST_P(CpuLoop, IsTheOneThatRuns) {
  expect_right(fitted({.m = 9, .n = 70, .k = 33}));
  EXPECT_EQ(tw_last_kernel(), GetParam().family);
}

TEST_P(CpuLoop, EveryShapeOfTile) {
  for (int64_t m = 1; m <= 9; ++m) {
    for (const int64_t n : {7, 16, 31, 48, 65}) {
      expect_right(fitted({.m = m, .n = n, .k = 67 + m % 2}));
    }
  }
}

// Two whole panels and a narrow one, over two blocks of K.
TEST_P(CpuLoop, SmallRowMajorBOnAndOffCacheLines) {
  for (const int64_t offset : {0, 1}) {
    expect_right(fitted({.m = 55, .n = 135, .k = 701, .b = {.alignment = 64, .offset = offset}}));
  }
}

TEST_P(CpuLoop, RandomSizesAndLayouts) {
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  const auto size = [&](int bits) {
    return 1 + static_cast<int64_t>(random() % (2U << random() % bits));
  };
  const auto layout = [&] { return transposed(random() % 2 ? aligned : unaligned, random() % 2); };
  for (int round = 0; round < 20; ++round) {
    MatmulCase problem = {.m = size(7),
                          .n = size(9),
                          .k = size(12),
                          .a = layout(),
                          .b = layout(),
                          .out = layout(),
                          .packed = random() % 4 == 0};
    if (round % 2 == 0) {
      problem.bias = Addend{.shape = {problem.n}};
    }
    expect_right(fitted(problem));
  }
}

TEST_P(CpuLoop, ExtremeValuesOverSeveralBlocksOfK) {
  MatmulTrial trial = make_trial(fitted({.m = 7, .n = 67, .k = 9001, .out_dtype = DType::f32}));
  trial.a.fill(-128);
  trial.b.fill(-128);
  trial.upload();
  expect_right(trial);
}

TEST_P(CpuLoop, BitsDoNotDependOnTheThreadCount) {
  for (const MatmulCase& problem :
       {MatmulCase{.m = 101, .n = 150, .k = 700}, MatmulCase{.m = 3, .n = 300, .k = 1500},
        MatmulCase{.m = 5, .n = 9, .k = 40'000}}) {
    MatmulCase exact = fitted(problem);
    exact.out_dtype = DType::f32;
    MatmulTrial trial = make_trial(exact);
    ASSERT_EQ(tw_set_thread_count(1), TW_OK);
    expect_right(trial);
    for (const int count : {2, 7}) {
      ASSERT_EQ(tw_set_thread_count(count), TW_OK);
      const MatmulTrial again = make_trial(exact);
      run(again.call());
      EXPECT_TRUE(again.out.device_holds(trial.out))
          << count << " threads, " << trial.description();
    }
  }
}

// Widens every T, and rounds it back along with the floats at and around each midpoint.
template <class T>
void CpuLoop::expect_exact_conversions(DType type) {
  std::vector<T> elements;
  std::vector<float> floats;
  for (uint32_t bits = 0; bits < 0xffff; ++bits) {
    elements.push_back({static_cast<uint16_t>(bits)});
    const auto value = widen<double>(elements.back());
    const auto next = widen<double>(T{static_cast<uint16_t>(bits + 1)});
    const auto middle = static_cast<float>((value + next) / 2);
    floats.insert(floats.end(), {static_cast<float>(value), middle, std::nextafter(middle, 0.0F),
                                 std::nextafter(middle, 2 * middle)});
  }
  const auto same = [](float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  const std::vector<float> widened = convert<float>(elements, type, DType::f32);
  EXPECT_TRUE(std::ranges::equal(widened, elements, same, {}, widen<float, T>));
  const std::vector<T> rounded = convert<T>(floats, DType::f32, type);
  const auto nearest = [](float value) { return widen<float>(narrow<T>(value)); };
  EXPECT_TRUE(std::ranges::equal(rounded, floats, same, widen<float, T>, nearest));
}

// The conversions belong to a port, so one of its loops and types will do.
class CpuPort : public CpuLoop {};

std::vector<Target> port_targets() {
  std::vector<Target> targets = loop_targets();
  std::erase_if(targets, [](const Target& target) {
    return target.dtype != DType::f32 || !target.family.ends_with("tiled");
  });
  return targets;
}

INSTANTIATE_TEST_SUITE_P(, CpuPort, testing::ValuesIn(port_targets()), TargetName());

TEST_P(CpuPort, VectorConversionsMatchTheScalarOnes) {
  expect_exact_conversions<F16>(DType::f16);
  expect_exact_conversions<BF16>(DType::bf16);
}

}  // namespace
}  // namespace tw::test
