// Vectors as large as a model. A round makes several, and would spend most of its time in faults if
// they had small pages.
#pragma once

#include <vector>

#include "cpu/memory.h"

namespace tw::dist {

template <class T>
struct LargeAllocator {
  using value_type = T;

  LargeAllocator() = default;
  template <class Other>
  explicit LargeAllocator(const LargeAllocator<Other>& /*other*/) {}

  T* allocate(size_t count) {
    return reinterpret_cast<T*>(cpu::allocate_memory(count * sizeof(T)).release());
  }
  void deallocate(T* block, size_t /*count*/) { cpu::FreeMemory()(block); }

  bool operator==(const LargeAllocator&) const = default;
};

using Floats = std::vector<float, LargeAllocator<float>>;
using Codes = std::vector<std::byte, LargeAllocator<std::byte>>;

}  // namespace tw::dist
