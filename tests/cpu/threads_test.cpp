#include "cpu/threads.h"

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

#include "core/device.h"
#include "cpu/backend.h"
#include "cpu/team.h"
#include "tune/matmul_trial.h"

namespace tw::cpu {
namespace {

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

template <class Check>
bool holds_in_a_forked_child(const Check& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);  // a hang is the usual failure
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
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
  tune::MatmulTrial trial(tw_default_context(cpu_device), {.m = 200, .n = 200, .k = 200});
  ASSERT_TRUE(keeps_its_contract(100, 2));
  EXPECT_TRUE(holds_in_a_forked_child([&] {
    void* library = dlopen(TW_SHARED_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    const tune::MatmulCall call = trial.call();
    const tw_matmul_args args = call.args();
    return library != nullptr &&
           reinterpret_cast<decltype(&tw_matmul)>(dlsym(library, "tw_matmul"))(nullptr, &args) ==
               TW_OK &&
           trial.check().passed();
  }));
}

TEST(ParallelFor, SmallJobsStayOnTheCallersThread) {
  set_thread_count(4);
  EXPECT_EQ(workers_for(1000), 1);
  EXPECT_EQ(workers_for(1e18), 4);
  set_thread_count(0);
}

TEST(Team, ServesManyCallersAtOnce) {
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([] {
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
