// Batches that the device's memory describes: groups of rows, and lists of addresses.
#include <cmath>

#include "api/refusal.h"
#include "conformance/general_matmul_suite.h"
#include "tune/timing.h"

namespace tw::test {
namespace {

using enum DType;

// Some groups are empty, one has a single row, and rows are left over at the end.
const MatmulCase ragged = {.m = 300,
                           .n = 150,
                           .k = 264,
                           .dtype = bf16,
                           .b_batch = {6},
                           .bias = Addend{{6, 1, 150}},
                           .group_ends = {0, 130, 131, 131, 290, 290}};

TEST_P(GeneralConformance, GroupsThatFollowEachOther) {
  expect_right(ragged);
  MatmulCase problem = block_scaled(ragged);
  problem.scale_b.value().shape = {6, 3, 2};
  expect_right(problem);
  problem.scale_a = Addend{{300}};
  problem.scale_b = Addend{{6, 1, 150}};
  problem.out = transposed(aligned);
  expect_right(problem);
}

TEST_P(GeneralConformance, ManyGroupsAndNoRows) {
  MatmulCase problem = {.m = 200, .n = 24, .k = 32, .dtype = bf16, .b_batch = {150}};
  for (int group = 0; group < 150; ++group) {
    problem.group_ends.push_back(group * 4 / 3);
  }
  expect_right(problem);
  problem.group_ends.assign(150, 0);
  expect_right(problem);
}

TEST_P(GeneralConformance, GarbageInPaddingRowsStaysThere) {
  const std::vector<int> rows = {70, 0, 140, 1};
  MatmulTrial trial = make_trial({.m = 140,
                                  .n = 40,
                                  .k = 72,
                                  .dtype = bf16,
                                  .a_batch = {4},
                                  .b_batch = {4},
                                  .has_amax = true,
                                  .group_rows = rows});
  for (int64_t group = 0; group < 4; ++group) {
    for (int64_t row = rows[group]; row < 140; ++row) {
      reference::store(trial.a.on_host(), {row % 72, row, group}, NAN);
    }
  }
  trial.upload();
  expect_right(trial);
}

TEST_P(GeneralConformance, ABadGroupIsReportedAndNothingWritten) {
  for (const int end : {-1, 129, 301}) {
    MatmulCase problem = ragged;
    problem.group_ends[2] = end;
    MatmulTrial trial = make_trial(problem);
    const MatmulCall call = trial.call();
    const Args args = call.args();
    const tw_context on_target = context();
    const tw_status status = tw_matmul(&on_target, &args);
    EXPECT_TRUE(refused(status == TW_OK ? tw_synchronize(&on_target) : status, TW_ERROR_ARGUMENT,
                        "group_rows does not fit group 2"));
    EXPECT_TRUE(trial.out.matches_device());
  }
}

TEST_P(GeneralConformance, GraphReplaySeesNewGroups) {
  const tune::Stream stream(device());
  const tw_context on_stream = stream.context(GetParam().kernel());
  MatmulTrial trial = make_trial(ragged);
  const Replay replay = tune::record(on_stream, [&] { trial.call().run(on_stream); });
  for (const int end : {1, 100}) {
    reference::store(trial[&Args::group_ends].on_host(), {0}, end);
    trial.upload();
    replay();
    expect_right_result(trial);
  }
}

// The lists name the matrices of a dense batch from the last to the first.
TEST_P(GeneralConformance, ListsOfAddresses) {
  MatmulTrial trial = make_trial({.m = 37,
                                  .n = 45,
                                  .k = 50,
                                  .dtype = f16,
                                  .a_batch = {3},
                                  .b_batch = {3},
                                  .a = unaligned,
                                  .beta = 2,
                                  .in_place = true});
  MatmulCall call = trial.call();
  std::vector<tune::Buffer> lists;
  for (tw_tensor* view : {&call.a, &call.b, &call.c.value(), &call.out}) {
    std::array<void*, 3> addresses = {};
    for (int index = 0; index < 3; ++index) {
      addresses[index] = static_cast<F16*>(view->data) + (2 - index) * view->strides[0];
    }
    view->data = lists.emplace_back(tune::allocate(device(), sizeof(addresses))).get();
    tune::copy_now(device(), view->data, &addresses, sizeof(addresses));
  }
  call.options.indirect = TW_INDIRECT_A | TW_INDIRECT_B | TW_INDIRECT_C | TW_INDIRECT_OUT;
  run(call);
  expect_right_result(trial);
}

}  // namespace
}  // namespace tw::test
