// Calls from several threads at once, and from a forked child.
#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <latch>

#include "core/device.h"
#include "support/system.h"
#include "tune/matmul_trial.h"

namespace tw::test {
namespace {

// Large enough for the CPU to share it among threads.
const tune::MatmulCase threaded_case = {.m = 192, .n = 256, .k = 256, .dtype = DType::bf16};

// Starts them all at the same moment.
template <class Body>
void on_threads(int count, Body body) {
  std::latch start(count);
  std::vector<std::future<void>> threads;  // each waits for its thread as it goes
  threads.reserve(count);
  for (int index = 0; index < count; ++index) {
    threads.push_back(std::async(std::launch::async, [&, index] {
      start.arrive_and_wait();
      EXPECT_NO_THROW(body(index)) << tw_last_error();
    }));
  }
}

std::string run_and_check(const tw_context& context, tune::MatmulTrial& trial,
                          const tw_packed* packed_b = nullptr) {
  tune::MatmulCall call = trial.call();
  call.options.packed_b = packed_b;
  trial.reset_output();
  call.run(context);
  tune::require_ok(tw_synchronize(&context));
  return trial.check(500'000).failure;
}

bool cpu_multiplies_right() {
  const tw_context context = tw_default_context(cpu_device);
  tune::MatmulTrial trial(context, threaded_case);
  return run_and_check(context, trial).empty();
}

TEST(Concurrency, ThreadsMultiplyAtOnce) {
  for (const tw_device device : tune::available_devices()) {
    on_threads(4, [&](int index) {
      const tune::Stream stream(device);
      tune::MatmulCase problem = threaded_case;
      problem.k += index;
      problem.seed = index;
      tune::MatmulTrial trial(stream.context(), problem);
      for (int repeat = 0; repeat < 5; ++repeat) {
        EXPECT_EQ(run_and_check(stream.context(), trial), "") << device_name(device);
      }
    });
  }
}

TEST(Concurrency, ThreadsShareOnePackedMatrix) {
  for (const tw_device device : tune::available_devices()) {
    const tw_context context = tw_default_context(device);
    const tune::MatmulTrial source(context, threaded_case);
    const tune::Packed packed = tune::pack(context, source.b.on_device());
    tune::require_ok(tw_synchronize(&context));
    on_threads(4, [&](int index) {
      const tune::Stream stream(device);
      tune::MatmulCase problem = threaded_case;
      problem.m = 1 + 60 * index;
      tune::MatmulTrial trial(stream.context(), problem);  // the same seed gives the same b
      EXPECT_EQ(run_and_check(stream.context(), trial, packed.get()), "") << device_name(device);
    });
  }
}

TEST(Concurrency, EachThreadHasItsOwnLastError) {
  std::latch all_failed(4);
  on_threads(4, [&](int index) {
    EXPECT_STREQ(tw_last_error(), "");
    EXPECT_EQ(tw_set_thread_count(-1 - index), TW_ERROR_ARGUMENT);
    all_failed.arrive_and_wait();
    EXPECT_NE(std::string(tw_last_error()).find(std::to_string(-1 - index)), std::string::npos);
  });
}

TEST(Concurrency, ThreadCountMayChangeDuringACall) {
  on_threads(2, [](int index) {
    for (int repeat = 0; repeat < 10; ++repeat) {
      EXPECT_EQ(tw_set_thread_count(1 + (repeat + index) % 3), TW_OK);
      EXPECT_TRUE(cpu_multiplies_right());
    }
  });
  EXPECT_EQ(tw_set_thread_count(0), TW_OK);
}

// The child has none of the threads that the parent's call started.
TEST(Concurrency, ForkedChildMultiplies) {
  TW_SKIP_WITHOUT_FORK();
  ASSERT_EQ(tw_set_thread_count(2), TW_OK);
  EXPECT_TRUE(cpu_multiplies_right());
  EXPECT_TRUE(holds_in_a_forked_child(cpu_multiplies_right));
  EXPECT_TRUE(cpu_multiplies_right());
  EXPECT_EQ(tw_set_thread_count(0), TW_OK);
}

// A lock that the other thread holds at the fork would never be released in the child.
TEST(Concurrency, ChildForkedDuringAnotherThreadsCallMultiplies) {
  TW_SKIP_WITHOUT_FORK();
  std::atomic<bool> is_done = false;
  [[maybe_unused]] const auto busy = std::async(std::launch::async, [&] {
    const tw_context context = tw_default_context(cpu_device);
    const tune::MatmulTrial trial(context, threaded_case);
    while (!is_done) {
      trial.call().run(context);
    }
  });
  EXPECT_TRUE(cpu_multiplies_right());
  for (int repeat = 0; repeat < 5; ++repeat) {
    EXPECT_TRUE(holds_in_a_forked_child(cpu_multiplies_right));
  }
  is_done = true;
}

}  // namespace
}  // namespace tw::test
