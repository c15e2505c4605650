// Threads come from OpenMP, so that we and PyTorch take turns on one team instead of spinning
// against each other. A build without OpenMP uses a team of our own, and so does a forked child:
// there libgomp would wait for ever on threads that exist only in the parent.
#include "cpu/threads.h"

#include <algorithm>
#include <atomic>
#include <thread>

#ifdef _OPENMP
#include <omp.h>
#endif

#include "cpu/backend.h"
#include "cpu/prefetcher.h"
#include "cpu/team.h"
#include "os/process.h"

namespace tw::cpu {
namespace {

// Handing work to a waiting thread and hearing back takes about half of this.
constexpr double cycles_per_worker = 9000;

std::atomic<int> chosen_count = 0;

#ifdef _OPENMP
// The library may be loaded after the fork, too late for a handler to see it.
bool is_forked = os::was_forked();
[[maybe_unused]] const bool fork_watch = os::on_fork([] { is_forked = true; });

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

struct Job {
  int64_t count;
  Task task;
  const void* body;
  int64_t body_bytes;
  std::atomic<int64_t>* taken;
};

// A worker's first task is fixed, so a repeated op finds its data in that core's cache. The rest go
// to whoever is free.
void work(const Job& job, int worker, int workers) {
  if (worker >= workers) {
    return;
  }
  for (int64_t byte = 0; byte < job.body_bytes + cache_line; byte += cache_line) {
    prefetch_line(static_cast<const char*>(job.body) + std::min(byte, job.body_bytes - 1));
  }
  for (int64_t index = worker; index < job.count;) {
    job.task(job.body, index, worker);
    if (workers == job.count) {
      return;
    }
    index = workers + job.taken->fetch_add(1, std::memory_order_relaxed);
  }
}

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

void run_tasks(int64_t count, int workers, Task task, const void* body, int64_t body_bytes) {
  const auto active = static_cast<int>(std::min<int64_t>(workers, count));
  alignas(cache_line) std::atomic<int64_t> taken = 0;
#ifdef _OPENMP
  if (!is_forked) {
    // Always the whole team: libgomp ends the threads that a smaller one leaves out.
#pragma omp parallel num_threads(std::max(active, thread_count())) \
    firstprivate(count, task, body, body_bytes, active)
    work({count, task, body, body_bytes, &taken}, omp_get_thread_num(),
         std::min(active, omp_get_num_threads()));
    return;
  }
#endif
  const Job job = {count, task, body, body_bytes, &taken};
  run_on_team(active, [&job](int worker, int team_size) { work(job, worker, team_size); });
}

}  // namespace tw::cpu
