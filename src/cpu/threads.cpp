#include "cpu/threads.h"

#include <omp.h>
#include <pthread.h>

#include <atomic>

#include "cpu/backend.h"

namespace tw::cpu {
namespace {

std::atomic<int> chosen_count = 0;
bool forked = false;
const int fork_watch = pthread_atfork(nullptr, nullptr, [] { forked = true; });

}  // namespace

void set_thread_count(int count) {
  chosen_count = count;
}

int thread_count() {
  const int chosen = chosen_count;
  return chosen > 0 ? chosen : omp_get_max_threads();
}

void run_tasks(int64_t count, int workers, Task task, const void* body) {
#pragma omp parallel for schedule(dynamic) num_threads(workers) if (!forked && count > 1)
  for (int64_t index = 0; index < count; ++index) {
    task(body, index, omp_get_thread_num());
  }
}

}  // namespace tw::cpu
