// How matmul runs: which kernel, on which stream, in a graph, after other calls, with whose memory.
#include <cmath>

#include "conformance/counting_allocator.h"
#include "conformance/matmul_suite.h"
#include "tune/timing.h"

namespace tw::test {
namespace {

using tune::require_ok;

// The last two make a GPU take scratch memory: for copies of unaligned operands, and to split K.
std::vector<MatmulCase> with_and_without_scratch() {
  return {{.m = 384, .n = 512, .k = 256},
          laid_out({.m = 203, .n = 277, .k = 141}, unaligned),
          {.m = 70, .n = 45, .k = 2100, .a = {.step = 2}},
          {.m = 16, .n = 256, .k = 8192, .b = {.transposed = true}}};
}

TEST_P(MatmulConformance, LastKernelNamesTheFamilyAndCanBeAskedFor) {
  MatmulTrial trial = make_trial({.m = 256, .n = 256, .k = 256});
  expect_right(trial);
  const std::string kernel = tw_last_kernel();
  if (GetParam().family == "hopper" && GetParam().dtype == DType::f32) {
    EXPECT_EQ(kernel.substr(0, kernel.find(' ')), "portable");  // too small to repay a split
  } else if (!GetParam().family.empty()) {
    EXPECT_EQ(kernel.substr(0, kernel.find(' ')), GetParam().family);
  }
  tw_context by_name = context();
  by_name.kernel = kernel.c_str();
  trial.upload();
  trial.call().run(by_name);
  EXPECT_EQ(tw_last_kernel(), kernel);
  require_ok(tw_synchronize(&by_name));
  expect_right_result(trial);
}

TEST_P(MatmulConformance, EveryRunGivesTheSameKernelAndBits) {
  for (const MatmulCase& problem : with_and_without_scratch()) {
    MatmulTrial trial = make_trial(problem);
    expect_right(trial);
    const std::string kernel = tw_last_kernel();
    for (int repeat = 0; repeat < 4; ++repeat) {
      run(trial.call());
      EXPECT_EQ(tw_last_kernel(), kernel);
      EXPECT_TRUE(trial.out.matches_device()) << trial.description() << "\n  kernel: " << kernel;
    }
  }
}

TEST_P(MatmulConformance, SideStream) {
  const tune::Stream stream(device());
  const tw_context on_stream = stream.context(GetParam().kernel());
  for (const MatmulCase& problem : with_and_without_scratch()) {
    MatmulTrial trial = make_trial(problem);
    trial.call().run(on_stream);
    require_ok(tw_synchronize(&on_stream));
    expect_right_result(trial);
  }
}

// Work that went to another stream would be missing from the graph.
TEST_P(MatmulConformance, GraphReplaySeesNewInputs) {
  const tune::Stream stream(device());
  const tw_context on_stream = stream.context(GetParam().kernel());
  for (const MatmulCase& problem : with_and_without_scratch()) {
    MatmulTrial trial = make_trial(problem);
    const Replay replay = tune::record(on_stream, [&] { trial.call().run(on_stream); });
    for (const uint64_t seed : {100, 200}) {
      trial.a.fill(Values::normal, seed);
      trial.b.fill(Values::normal, seed + 1);
      trial.upload();
      replay();
      expect_right_result(trial);
    }
  }
}

// Two matrices that take turns as input and output: x' = x @ right, then x'' = left @ x', and so
// on. A call that starts before the one ahead of it has finished reads or overwrites stale data.
class Chain {
 public:
  Chain(tw_device device, DType dtype, int64_t m, int64_t n, const Layout& layout)
      : dtype_(dtype),
        left_(device, dtype, tune::Sizes{m, m}, layout),
        right_(device, dtype, tune::Sizes{n, n}, transposed(layout)),
        x_(device, MatmulCase{.dtype = dtype}.output_type(), tune::Sizes{m, n}, layout),
        y_(device, MatmulCase{.dtype = dtype}.output_type(), tune::Sizes{m, n}, layout) {
    left_.fill(Values::normal, 1);
    right_.fill(Values::normal, 2);
    x_.fill(Values::normal, 3);
  }

  void reset() const {
    for (const Operand* operand : {&left_, &right_, &x_, &y_}) {
      operand->upload();
    }
  }

  void run(const tw_context& context, bool wait_for_each) const {
    for (int step = 0; step < 8; ++step) {
      MatmulCall call = {as_operand(x_), right_.on_device(), y_.on_device()};
      if (step % 2 == 1) {
        call = {left_.on_device(), as_operand(y_), x_.on_device()};
      }
      call.options.alpha = 1 / std::sqrt(static_cast<double>(call.a.shape[1]));
      call.run(context);
      if (wait_for_each) {
        require_ok(tw_synchronize(&context));
      }
    }
  }

  Operand& result() { return x_; }

 private:
  // An i8 product is i32, so the next call takes the first quarter of each row's bytes.
  [[nodiscard]] tw_tensor as_operand(const Operand& product) const {
    tw_tensor view = product.on_device();
    view.strides[0] *= info(DType{view.dtype}).size / info(dtype_).size;
    view.dtype = static_cast<int32_t>(dtype_);
    return view;
  }

  DType dtype_;
  Operand left_;
  Operand right_;
  Operand x_;
  Operand y_;
};

TEST_P(MatmulConformance, ChainedCallsNeedNoSynchronisation) {
  const tune::Stream stream(device());
  const tw_context on_stream = stream.context(GetParam().kernel());
  const auto expect_same_either_way = [&](int64_t m, int64_t n, const Layout& layout) {
    Chain stepwise(device(), dtype(), m, n, layout);
    stepwise.reset();
    stepwise.run(on_stream, true);
    stepwise.result().download();
    const Operand& expected = stepwise.result();
    EXPECT_FALSE(std::isnan(reference::load(expected.on_host(), {})));

    Chain queued(device(), dtype(), m, n, layout);
    const auto expect_same = [&](const char* how) {
      require_ok(tw_synchronize(&on_stream));
      EXPECT_TRUE(queued.result().device_holds(expected))
          << how << ", " << m << " x " << n << "\n  kernel: " << tw_last_kernel();
    };
    queued.reset();
    queued.run(on_stream, false);
    expect_same("launched");
    queued.reset();
    tune::record(on_stream, [&] { queued.run(on_stream, false); })();
    expect_same("replayed");
  };
  expect_same_either_way(192, 256, aligned);
  expect_same_either_way(16, GetParam().is_gpu() ? 4096 : 512, aligned);
  expect_same_either_way(101, 155, unaligned);
}

// Only a GPU takes its scratch memory from the caller.
class MatmulScratch : public MatmulConformance {};

INSTANTIATE_TEST_SUITE_P(, MatmulScratch, testing::ValuesIn(gpu_targets(matmul_types)),
                         testing::PrintToStringParamName());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(MatmulScratch);

TEST_P(MatmulScratch, ComesFromTheCallersAllocatorWhichMayFail) {
  size_t blocks = 0;
  for (const MatmulCase& problem : with_and_without_scratch()) {
    MatmulTrial trial = make_trial(problem);
    SCOPED_TRACE(trial.description());
    const auto call = [&](const tw_context& context) {
      const MatmulCall operands = trial.call();
      const tw_matmul_args args = operands.args();
      return tw_matmul(&context, &args);
    };
    blocks += expect_allocator_may_fail(
        GetParam(), {.reset = [&] { trial.upload(); },
                     .call = call,
                     .expect_right_result = [&] { expect_right_result(trial); },
                     .expect_outputs_untouched = [&] { EXPECT_TRUE(trial.out.matches_device()); }});
  }
  EXPECT_GT(blocks, 0) << "no case took scratch memory, so the allocator went untested";
}

}  // namespace
}  // namespace tw::test
