// How attention runs: which kernel, on which stream, in a graph, after other calls, with whose
// memory.
#include <algorithm>

#include "conformance/attention_suite.h"
#include "conformance/counting_allocator.h"
#include "tune/matmul_trial.h"
#include "tune/timing.h"

namespace tw::test {
namespace {

using tune::Operand;
using tune::require_ok;

// Most make a GPU take scratch memory: for sums, copies of operands, split keys and 8-bit forms.
std::vector<AttentionCase> one_of_each_kind() {
  return {{.heads = 4, .key_heads = 2, .queries = 300, .keys = 530, .backward = true},
          laid_out({.queries = 75, .keys = 141, .backward = true, .causal = true}, unaligned),
          {.heads = 8, .key_heads = 2, .queries = 1, .keys = 3001, .head_size = 128},
          {.queries = 260, .keys = 700, .head_size = 128, .eight_bit = true}};
}

TEST_P(AttentionOptions, LastKernelNamesTheFamilyAndCanBeAskedFor) {
  AttentionTrial trial = make_trial({.heads = 2, .queries = 256, .keys = 256});
  expect_right(trial);
  const std::string kernel = tw_last_kernel();
  if (!GetParam().family.empty()) {
    EXPECT_EQ(kernel.substr(0, kernel.find(' ')), GetParam().family);
  }
  trial.upload();
  expect_right_on({device(), kernel, dtype()}, trial);
  EXPECT_EQ(tw_last_kernel(), kernel);
}

TEST_P(AttentionOptions, EveryRunGivesTheSameKernelAndBits) {
  for (const AttentionCase& problem : one_of_each_kind()) {
    AttentionTrial trial = make_trial(problem);
    expect_right(trial);
    const std::string kernel = tw_last_kernel();
    for (int repeat = 0; repeat < 4; ++repeat) {
      run(trial.call());
      EXPECT_EQ(tw_last_kernel(), kernel);
      EXPECT_TRUE(trial.matches_device()) << trial.description() << "\n  kernel: " << kernel;
    }
  }
}

// Work that went to another stream would be missing from the graph.
TEST_P(AttentionOptions, GraphReplaySeesNewInputs) {
  const tune::Stream stream(device());
  const tw_context on_stream = stream.context(GetParam().kernel());
  for (const AttentionCase& problem : one_of_each_kind()) {
    AttentionTrial trial = make_trial(problem);
    const Replay replay = tune::record(on_stream, [&] { trial.call().run(on_stream); });
    for (const uint64_t seed : {100, 200}) {
      trial.problem.seed = seed;
      trial.fill();
      trial.upload();
      replay();
      expect_right_result(trial);
    }
  }
}

TEST_P(AttentionOptions, GraphReplaySeesNewLengthsPagesBlocksAndSeeds) {
  const tune::Stream stream(device());
  const tw_context on_stream = stream.context(GetParam().kernel());
  AttentionCase decoding = ragged(KeyStore::paged);
  decoding.queries = 1;
  decoding.keys = 2000;
  decoding.append = true;
  AttentionCase training = with_backward(ragged(KeyStore::packed));
  training.block_mask = BlockMask{64, 64, 0.7};
  training.dropout = 0.2;
  training.device_seed = true;
  for (const AttentionCase& problem : {decoding, training}) {
    AttentionTrial trial = make_trial(problem);
    const Replay replay = tune::record(on_stream, [&] { trial.call().run(on_stream); });
    for (const Sizes& lengths : {Sizes{problem.keys, 1, 30}, Sizes{16, 17, problem.keys}}) {
      ++trial.problem.seed;
      trial.problem.key_lengths = lengths;
      std::ranges::next_permutation(trial.problem.query_lengths);
      trial.fill();
      trial.upload();
      replay();
      expect_right_result(trial);
    }
  }
}

// q and out change places at each step, so a call that starts before the one ahead of it has
// finished reads or overwrites stale data.
TEST_P(AttentionOptions, ChainedCallsNeedNoSynchronisation) {
  const tune::Stream stream(device());
  const tw_context on_stream = stream.context(GetParam().kernel());
  const auto run_chain = [&](const AttentionTrial& trial, bool wait_for_each) {
    AttentionCall call = trial.call();
    call.args.scale = 1;
    for (int step = 0; step < 5; ++step) {
      call.run_forward(on_stream);
      std::swap(call["q"], call["out"]);
      if (wait_for_each) {
        require_ok(tw_synchronize(&on_stream));
      }
    }
  };
  for (const AttentionCase& problem : one_of_each_kind()) {
    AttentionTrial stepwise = make_trial(problem);
    run_chain(stepwise, true);
    stepwise["out"].download();
    EXPECT_FALSE(std::isnan(reference::load(stepwise["out"].on_host(), {})));
    AttentionTrial queued = make_trial(problem);
    run_chain(queued, false);
    require_ok(tw_synchronize(&on_stream));
    EXPECT_TRUE(queued["out"].device_holds(stepwise["out"])) << queued.description();
  }
}

// A kernel that starts while the one before it runs first meets an older length. Here a product of
// ones writes it.
TEST_P(AttentionOptions, LengthComesFromTheCallBefore) {
  const tune::Stream stream(device());
  const tw_context on_stream = stream.context(GetParam().kernel());
  AttentionTrial trial = make_trial({.heads = 6,
                                     .key_heads = 2,
                                     .keys = 4000,
                                     .head_size = 128,
                                     .causal = true,
                                     .store = KeyStore::cached,
                                     .key_lengths = {1001}});
  Operand ones(device(), DType::i8, Sizes{1, 8192}, aligned);
  ones.fill(1);
  ones.upload();
  const auto write_length = [&](int64_t length) {
    tw_tensor row = ones.on_device();
    row.shape[1] = length;
    tw_tensor column = row;
    std::swap(column.shape[0], column.shape[1]);
    std::swap(column.strides[0], column.strides[1]);
    tw_tensor out = trial["key_lengths"].on_device();
    out.rank = 2;
    out.shape[1] = out.strides[1] = 1;
    tune::MatmulCall{row, column, out}.run(on_stream);
  };
  const Replay replay = tune::record(on_stream, [&] {
    write_length(1001);
    trial.call().run(on_stream);
  });
  for (const int64_t older : {1, 1000, 3000, 8192}) {
    trial.upload();
    write_length(older);
    require_ok(tw_synchronize(&on_stream));
    replay();
    expect_right_result(trial);
  }
}

// Only a GPU takes its scratch memory from the caller.
class AttentionScratch : public AttentionConformance {
 protected:
  // The last of the trial's passes, which follows a forward one if it is the backward one.
  static OpCall last_pass(const AttentionTrial& trial) {
    return [&trial](const tw_context& context) {
      const AttentionCall call = trial.call();
      if (!trial.problem.backward) {
        return tw_attention(&context, &call.args);
      }
      tw_context with_own_memory = context;
      with_own_memory.allocator = nullptr;
      call.run_forward(with_own_memory);
      return tw_attention_backward(&context, &call.backward);
    };
  }
};

INSTANTIATE_TEST_SUITE_P(, AttentionScratch, testing::ValuesIn(gpu_targets({DType::bf16})),
                         testing::PrintToStringParamName());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(AttentionScratch);

TEST_P(AttentionScratch, ComesFromTheCallersAllocatorWhichMayFail) {
  size_t blocks = 0;
  for (const AttentionCase& problem : one_of_each_kind()) {
    AttentionTrial trial = make_trial(problem);
    SCOPED_TRACE(trial.description());
    const auto expect_untouched = [&] {
      for (const char* output :
           problem.backward ? std::vector{"d_q", "d_k", "d_v"} : std::vector{"out"}) {
        EXPECT_TRUE(trial[output].matches_device()) << output;
      }
    };
    blocks += expect_allocator_may_fail(GetParam(),
                                        {.reset = [&] { trial.upload(); },
                                         .call = last_pass(trial),
                                         .expect_right_result = [&] { expect_right_result(trial); },
                                         .expect_outputs_untouched = expect_untouched});
  }
  EXPECT_GT(blocks, 0) << "no case took scratch memory, so the allocator went untested";
}

// One byte for each score would be 32 times the operands.
TEST_P(AttentionScratch, GrowsWithTheSequenceAndNotItsSquare) {
  const AttentionTrial trial = make_trial({.queries = 32768, .keys = 32768, .backward = true});
  CountingAllocator allocator(device());
  ASSERT_EQ(run_with(allocator, GetParam(), last_pass(trial)), TW_OK) << tw_last_error();
  EXPECT_LE(allocator.given_bytes(), 2 * trial.problem.bytes());
}

}  // namespace
}  // namespace tw::test
