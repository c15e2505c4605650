// The one way in which CPU ops use threads.
#pragma once

#include <cstdint>

namespace tw::cpu {

using Task = void (*)(const void* body, int64_t index, int worker);
void run_tasks(int64_t count, int workers, Task task, const void* body);

// Calls body(index, worker) for each index below `count`.
template <class Body>
void parallel_for(int64_t count, int workers, const Body& body) {
  const Task task = [](const void* erased, int64_t index, int worker) {
    (*static_cast<const Body*>(erased))(index, worker);
  };
  run_tasks(count, workers, task, &body);
}

}  // namespace tw::cpu
