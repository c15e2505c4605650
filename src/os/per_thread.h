// Thread-local objects that have a destructor.
#pragma once

#ifdef __MINGW32__
#include <cxxabi.h>
#endif

namespace tw::os {

// The calling thread's one T, which ends with the thread. Each use needs a type of its own.
template <class T>
T& per_thread() {
#ifdef __MINGW32__
  // MinGW frees a thread's variables before it destroys them, so the object lives on the heap.
  thread_local T* object = nullptr;
  if (object == nullptr) {
    object = new T;
    const auto destroy = [](void* ending) {
      delete static_cast<T*>(ending);
      object = nullptr;
    };
    abi::__cxa_thread_atexit(destroy, object, nullptr);
  }
  return *object;
#else
  thread_local T object;
  return object;
#endif
}

}  // namespace tw::os
