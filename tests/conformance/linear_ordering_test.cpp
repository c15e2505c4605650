// How a linear layer runs: which kernel, on which stream, in a graph, with whose memory.
#include "conformance/counting_allocator.h"
#include "conformance/linear_suite.h"
#include "tune/timing.h"

namespace tw::test {
namespace {

using tune::require_ok;

// The long rows invite a split of K, and the many rows a copy of x.
std::vector<LinearCase> with_and_without_scratch() {
  return {{.m = 1, .n = 256, .k = 512, .norm = TW_NORM_RMS, .rope = RopeCase{}},
          {.m = 5, .n = 24, .k = 8192, .residual = Residual::in_place},
          {.m = 70, .n = 138, .k = 512, .x = unaligned, .norm = TW_NORM_LAYER, .is_gated = true}};
}

TEST_P(LinearSteps, LastKernelCanBeAskedFor) {
  for (const int64_t m : few_and_many) {
    LinearTrial trial = make_trial({.m = m, .n = 64});
    expect_right(trial);
    const std::string kernel = tw_last_kernel();
    tw_context by_name = context();
    by_name.kernel = kernel.c_str();
    trial.upload();
    trial.call().run(by_name);
    EXPECT_EQ(tw_last_kernel(), kernel);
    require_ok(tw_synchronize(&by_name));
    expect_right_result(trial);
  }
}

TEST_P(LinearSteps, EveryRunGivesTheSameBits) {
  for (LinearCase problem : with_and_without_scratch()) {
    problem.residual = Residual::none;
    LinearTrial trial = make_trial(problem);
    expect_right(trial);
    for (int repeat = 0; repeat < 4; ++repeat) {
      run(trial.call());
      EXPECT_TRUE(trial.outputs_are_unchanged()) << trial.description();
    }
  }
}

TEST_P(LinearSteps, SideStream) {
  const tune::Stream stream(GetParam().device);
  const tw_context on_stream = stream.context(GetParam().kernel());
  for (const LinearCase& problem : with_and_without_scratch()) {
    LinearTrial trial = make_trial(problem);
    trial.call().run(on_stream);
    require_ok(tw_synchronize(&on_stream));
    expect_right_result(trial);
  }
}

// Work that went to another stream would be missing from the graph.
TEST_P(LinearSteps, GraphReplaySeesNewInputsAndPositions) {
  const tune::Stream stream(GetParam().device);
  const tw_context on_stream = stream.context(GetParam().kernel());
  for (const LinearCase& problem : with_and_without_scratch()) {
    LinearTrial trial = make_trial(problem);
    const Replay replay = tune::record(on_stream, [&] { trial.call().run(on_stream); });
    for (const int round : {1, 2}) {
      trial.operands[Role::x].fill(tune::Values::normal, 100 + round);
      if (problem.rope) {
        trial.operands[Role::positions].fill(round);
      }
      trial.upload();
      replay();
      expect_right_result(trial);
    }
  }
}

// Two matrices take turns as x and out. A call that starts before the one ahead of it has finished
// reads or overwrites stale data.
TEST_P(LinearSteps, ChainedCallsNeedNoSynchronisation) {
  const tune::Stream stream(GetParam().device);
  const tw_context on_stream = stream.context(GetParam().kernel());
  for (const int64_t m : few_and_many) {
    LinearTrial trial = make_trial({.m = m, .n = 512, .k = 512, .norm = TW_NORM_RMS});
    const auto run_chain = [&](bool wait_for_each) {
      LinearCall call = trial.call();
      for (int step = 0; step < 5; ++step) {
        call.run(on_stream);
        std::swap(call.args.x, call.args.out);
        if (wait_for_each) {
          require_ok(tw_synchronize(&on_stream));
        }
      }
    };
    tune::Operand& result = trial.operands[Role::out];
    run_chain(true);
    result.download();
    trial.operands[Role::x].upload();
    run_chain(false);
    require_ok(tw_synchronize(&on_stream));
    EXPECT_TRUE(result.matches_device()) << "launched, M = " << m;
    trial.operands[Role::x].upload();
    tune::record(on_stream, [&] { run_chain(false); })();
    EXPECT_TRUE(result.matches_device()) << "replayed, M = " << m;
  }
}

TEST_P(LinearSteps, ScratchComesFromTheCallersAllocatorWhichMayFail) {
  size_t blocks = 0;
  for (const LinearCase& problem : with_and_without_scratch()) {
    LinearTrial trial = make_trial(problem);
    SCOPED_TRACE(trial.description());
    const auto call = [&](const tw_context& context) {
      const LinearCall operands = trial.call();
      return tw_linear(&context, &operands.args);
    };
    blocks += expect_allocator_may_fail(
        GetParam(),
        {.reset = [&] { trial.upload(); },
         .call = call,
         .expect_right_result = [&] { expect_right_result(trial); },
         .expect_outputs_untouched = [&] { EXPECT_TRUE(trial.outputs_are_unchanged()); }});
  }
  EXPECT_EQ(blocks > 0, GetParam().is_gpu()) << "a GPU takes its scratch from the caller";
}

}  // namespace
}  // namespace tw::test
