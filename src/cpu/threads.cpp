// Threads come from OpenMP, so that we and PyTorch take turns on one team instead of spinning
// against each other. A build without OpenMP uses a team of our own, and so does a forked child:
// there libgomp would wait for ever on threads that exist only in the parent.
#include "cpu/threads.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <sstream>
#include <string>
#include <thread>

#ifdef _OPENMP
#include <omp.h>
#endif

#include "cpu/backend.h"
#include "cpu/team.h"

namespace tw::cpu {
namespace {

// Handing work to a waiting thread and hearing back takes about half of this.
constexpr double cycles_per_worker = 9000;

std::atomic<int> chosen_count = 0;

#ifdef _OPENMP
// The library may be loaded after the fork, too late for a handler to see it. Linux remembers.
bool was_forked_before_loading() {
  constexpr unsigned forked_without_exec = 0x40;  // PF_FORKNOEXEC
  std::string status;
  std::getline(std::ifstream("/proc/self/stat"), status, '\0');
  // The flags are the seventh field after the program's name, which may itself hold anything.
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  std::string skipped;
  for (int index = 0; index < 6; ++index) {
    fields >> skipped;
  }
  unsigned flags = 0;
  fields >> flags;
  return (flags & forked_without_exec) != 0;
}

bool is_forked = was_forked_before_loading();
[[maybe_unused]] const int fork_watch = pthread_atfork(nullptr, nullptr, [] { is_forked = true; });

int default_count() {
  return omp_get_max_threads();
}

bool is_nested() {
  return omp_in_parallel() != 0;
}
#else
int default_count() {
  static const int count = std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
  return count;
}

bool is_nested() {
  return false;
}
#endif

}  // namespace

void set_thread_count(int count) {
  chosen_count = count;
}

int thread_count() {
  const int chosen = chosen_count;
  return chosen > 0 ? chosen : std::min(default_count(), max_thread_count);
}

int workers_for(double cycles) {
  if (cycles < 2 * cycles_per_worker || is_nested()) {
    return 1;
  }
  return static_cast<int>(std::min<double>(thread_count(), cycles / cycles_per_worker));
}

void run_tasks(int64_t count, int workers, Task task, const void* body) {
  const auto active = static_cast<int>(std::min<int64_t>(workers, count));
  // A worker's first task is fixed, so a repeated op finds its data in that core's cache. The rest
  // go to whoever is free.
  std::atomic<int64_t> taken = 0;
  const auto work = [&, count, task, body](int worker, int team_size) {
    const int present = std::min(active, team_size);
    for (int64_t index = worker; worker < present && index < count;) {
      task(body, index, worker);
      index = present == count ? count : present + taken.fetch_add(1, std::memory_order_relaxed);
    }
  };
#ifdef _OPENMP
  if (!is_forked) {
    // Always the whole team: libgomp ends the threads that a smaller one leaves out.
#pragma omp parallel num_threads(std::max(active, thread_count()))
    work(omp_get_thread_num(), omp_get_num_threads());
    return;
  }
#endif
  run_on_team(active, std::cref(work));
}

}  // namespace tw::cpu
