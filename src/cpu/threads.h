// The one way in which CPU ops use threads.
#pragma once

#include <cstdint>

namespace tw::cpu {

// How many workers pay for themselves on a job that takes one core about this many cycles.
int workers_for(double cycles);

using Task = void (*)(const void* body, int64_t index, int worker);
void run_tasks(int64_t count, int workers, Task task, const void* body, int64_t body_bytes);

// Calls body(index, worker) once for each index below `count`, and returns when all are done.
//
// `worker` is below `workers`, and no two calls that overlap in time share one, so it can index
// scratch memory. Fewer threads than asked for may turn up: `body` must not wait for another call,
// and must not throw. Any thread may call this, also in a parallel region or a forked child.
//
// A worker's first index is its own number, so that call can set up its scratch for the later ones.
//
// Each pointer that a worker follows into the caller's fresh data costs it a trip to the caller's
// cache, up to 0.2 us. `body` itself is fetched in one, so a short op should capture by value.
template <class Body>
void parallel_for(int64_t count, int workers, const Body& body) {
  if (workers <= 1 || count <= 1) {
    for (int64_t index = 0; index < count; ++index) {
      body(index, 0);
    }
    return;
  }
  const Task task = [](const void* erased, int64_t index, int worker) {
    (*static_cast<const Body*>(erased))(index, worker);
  };
  run_tasks(count, workers, task, &body, sizeof(body));
}

}  // namespace tw::cpu
