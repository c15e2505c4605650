#include "cpu/threads.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

#include "core/device.h"
#include "cpu/backend.h"
#include "cpu/team.h"
#include "support/system.h"
#include "tune/matmul_trial.h"

namespace tw::cpu {
namespace {

using test::holds_in_a_forked_child;

// Whether each index runs once, on a worker that is in range and is running nothing else.
bool keeps_its_contract(int64_t count, int workers) {
  std::vector<std::atomic<int>> runs(count);
  std::vector<std::atomic<bool>> is_busy(workers);
  std::vector<std::atomic<bool>> has_begun(workers);
  std::atomic<bool> is_kept = true;
  parallel_for(count, workers, [&](int64_t index, int worker) {
    if (worker >= workers || is_busy[worker].exchange(true)) {
      is_kept = false;
      return;
    }
    if (has_begun[worker].exchange(true) == (index == worker)) {
      is_kept = false;
    }
    ++runs[index];
    is_busy[worker] = false;
  });
  return is_kept && std::ranges::all_of(runs, [](int times) { return times == 1; });
}

bool shared_library_multiplies(tune::MatmulTrial& trial) {
  const auto matmul =
      reinterpret_cast<decltype(&tw_matmul)>(test::load_function(TW_SHARED_LIBRARY, "tw_matmul"));
  const tune::MatmulCall call = trial.call();
  const tw_matmul_args args = call.args();
  return matmul != nullptr && matmul(nullptr, &args) == TW_OK && trial.check().passed();
}

TEST(ParallelFor, RunsEachIndexOnce) {
  for (const int64_t count : {0, 1, 2, 3, 1000}) {
    for (const int workers : {1, 2, 5}) {
      EXPECT_TRUE(keeps_its_contract(count, workers)) << count << " on " << workers;
    }
  }
}

TEST(ParallelFor, Nests) {
  parallel_for(4, 2,
               [](int64_t /*index*/, int /*worker*/) { EXPECT_TRUE(keeps_its_contract(50, 3)); });
}

TEST(ParallelFor, UsesThreadsInAForkedChildAndGrandchild) {
  TW_SKIP_WITHOUT_FORK();
  const auto uses_threads = [] {
    std::array<std::thread::id, 2> ids;
    parallel_for(2, 2,
                 [&](int64_t index, int /*worker*/) { ids[index] = std::this_thread::get_id(); });
    return ids[0] != ids[1] && keeps_its_contract(100, 3);
  };
  ASSERT_TRUE(keeps_its_contract(100, 2));
  EXPECT_TRUE(holds_in_a_forked_child(
      [&] { return uses_threads() && holds_in_a_forked_child(uses_threads); }));
}

// As when a data loader's worker is the first to import us, after PyTorch has used OpenMP.
TEST(ParallelFor, WorksInALibraryThatIsLoadedAfterTheFork) {
  TW_SKIP_WITHOUT_FORK();
  tune::MatmulTrial trial(tw_default_context(cpu_device), {.m = 200, .n = 200, .k = 200});
  ASSERT_TRUE(keeps_its_contract(100, 2));
  EXPECT_TRUE(holds_in_a_forked_child([&] { return shared_library_multiplies(trial); }));
}

TEST(SharedLibrary, ExportsTheCApiAlone) {
  tune::MatmulTrial trial(tw_default_context(cpu_device), {.m = 200, .n = 200, .k = 200});
  EXPECT_TRUE(shared_library_multiplies(trial));
  EXPECT_EQ(test::load_function(TW_SHARED_LIBRARY, "pcre2_compile_8"), nullptr);
}

TEST(ParallelFor, SmallJobsStayOnTheCallersThread) {
  set_thread_count(4);
  EXPECT_EQ(workers_for(1000), 1);
  EXPECT_EQ(workers_for(1e18), 4);
  set_thread_count(0);
}

TEST(Team, ServesManyCallersAtOnce) {
  std::vector<std::future<void>> callers(4);
  for (std::future<void>& caller : callers) {
    caller = std::async(std::launch::async, [] {
      for (int round = 0; round < 100; ++round) {
        std::atomic<unsigned> present = 0;
        std::atomic<int> size = 0;
        run_on_team(3, [&](int worker, int team_size) {
          present += 1U << worker;
          size = team_size;
        });
        EXPECT_EQ(present, (1U << size) - 1);
      }
    });
  }
}

}  // namespace
}  // namespace tw::cpu
