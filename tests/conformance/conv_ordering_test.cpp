// How a convolution runs: which kernel, on which stream, in a graph, with whose memory, and where
// 32-bit offsets run out.
#include "conformance/conv_suite.h"
#include "conformance/counting_allocator.h"
#include "conformance/stretched.h"
#include "core/error.h"
#include "tune/timing.h"

namespace tw::test {
namespace {

using tune::require_ok;

class ConvOrdering : public ConvConformance {
 protected:
  // Calls check(trial, outputs) for both calls of a case for each loop.
  static void for_each_call(const std::function<void(ConvTrial&, const ConvOutputs&)>& check) {
    const std::vector<ConvCase> cases = {
        {.batch = 8, .channels = 64, .filters = 40, .size = {24, 24}, .stride = {2}, .bias = true},
        {.batch = 8, .channels = 24, .filters = 24, .size = {24, 24}, .groups = 24},
        {.channels = 33, .size = {12, 12}, .taps = {1}},
        ConvCase{.batch = 16, .channels = 8, .size = {24, 24}, .taps = {1}}.laid_out(
            channels_last)};
    for (const ConvCase& problem : cases) {
      SCOPED_TRACE(problem.label());
      ConvTrial trial = make_trial(problem);
      for (const ConvOutputs& outputs : both_conv_calls()) {
        check(trial, outputs);
      }
    }
  }
};

INSTANTIATE_TEST_SUITE_P(, ConvOrdering, testing::ValuesIn(all_targets({DType::bf16})),
                         testing::PrintToStringParamName());

TEST_P(ConvOrdering, LastKernelCanBeAskedFor) {
  for_each_call([](ConvTrial& trial, const ConvOutputs& outputs) {
    run(trial.call(), outputs);
    const std::string kernel = tw_last_kernel();
    tw_context by_name = context();
    by_name.kernel = kernel.c_str();
    require_ok(trial.call().run(by_name, outputs));
    EXPECT_EQ(tw_last_kernel(), kernel);
    require_ok(tw_synchronize(&by_name));
    expect_right_result(trial, outputs);
  });
}

TEST_P(ConvOrdering, EveryRunAndThreadCountGivesTheSameBits) {
  const int32_t threads = tw_thread_count();
  for_each_call([](ConvTrial& trial, const ConvOutputs& outputs) {
    run(trial.call(), outputs);
    expect_right_result(trial, outputs);
    for (const int32_t count : {1, 3}) {
      require_ok(tw_set_thread_count(count));
      run(trial.call(), outputs);
      EXPECT_TRUE(trial.is_unchanged_but_for({}));
    }
  });
  require_ok(tw_set_thread_count(threads));
}

// Work that went to another stream would be missing from the graph.
TEST_P(ConvOrdering, GraphReplayOnASideStreamSeesNewInputs) {
  const tune::Stream stream(device());
  const tw_context on_stream = stream.context(GetParam().kernel());
  for_each_call([&](ConvTrial& trial, const ConvOutputs& outputs) {
    const Replay replay =
        tune::record(on_stream, [&] { require_ok(trial.call().run(on_stream, outputs)); });
    for (const ConvRole input : {ConvRole::x, ConvRole::weight}) {
      trial[input].fill(tune::Values::normal, 100 + outputs.size());
      trial.reset();
      replay();
      expect_right_result(trial, outputs);
    }
  });
}

// x and out take turns. A call that starts before the one ahead of it has finished reads or
// overwrites stale data.
TEST_P(ConvOrdering, ChainedCallsNeedNoSynchronisation) {
  const tune::Stream stream(device());
  const tw_context on_stream = stream.context(GetParam().kernel());
  for (const ConvLayout& layout : {channels_first, channels_last}) {
    ConvTrial trial = make_trial(
        ConvCase{.channels = 64, .filters = 64, .size = {16, 16}, .padding = {1}}.laid_out(layout));
    const auto run_chain = [&](bool waits_for_each) {
      trial[ConvRole::x].upload();
      ConvCall call = trial.call();
      for (int step = 0; step < 5; ++step) {
        require_ok(call.run(on_stream, {ConvRole::out}));
        std::swap(call[ConvRole::x], call[ConvRole::out]);
        if (waits_for_each || step == 4) {
          require_ok(tw_synchronize(&on_stream));
        }
      }
    };
    run_chain(true);
    trial[ConvRole::out].download();
    run_chain(false);
    EXPECT_TRUE(trial[ConvRole::out].matches_device());
  }
}

TEST_P(ConvOrdering, ScratchComesFromTheCallersAllocatorWhichMayFail) {
  size_t blocks = 0;
  for_each_call([&](ConvTrial& trial, const ConvOutputs& outputs) {
    blocks += expect_allocator_may_fail(
        GetParam(),
        {.reset = [&] { trial.reset(); },
         .call = [&](const tw_context& given) { return trial.call().run(given, outputs); },
         .expect_right_result = [&] { expect_right_result(trial, outputs); },
         .expect_outputs_untouched = [&] { EXPECT_TRUE(trial.is_unchanged_but_for({})); }});
  });
  EXPECT_EQ(blocks > 0, GetParam().is_gpu()) << "a GPU takes its scratch from the caller";
}

// This takes gigabytes of a GPU's memory; of the host's, mostly untouched address space.
TEST_P(ConvOrdering, HugeStrides) {
  using enum ConvRole;
  const ConvCase dense = {.batch = 3, .channels = 64, .filters = 64, .size = {6, 8}};
  ConvCase depthwise = dense;
  depthwise.groups = 64;
  for (const ConvCase& problem : {dense, dense.laid_out(channels_last), depthwise}) {
    for (const ConvRole role : {x, weight, d_out, out, d_x, d_weight}) {
      SCOPED_TRACE(problem.label() + ", " + tune::role_name(role));
      ConvTrial trial = make_trial(problem);
      ConvCall call = trial.call();
      std::optional<Stretched> stretched;
      try {
        stretched.emplace(call[role]);
      } catch (const Error& error) {
        ASSERT_EQ(error.status(), TW_ERROR_MEMORY) << error.what();
        GTEST_SKIP() << error.what();
      }
      call[role] = stretched->view();
      for (const ConvOutputs& outputs : both_conv_calls()) {
        run(call, outputs);
        stretched->copy_back();
        expect_right_result(trial, outputs);
      }
    }
  }
}

}  // namespace
}  // namespace tw::test
