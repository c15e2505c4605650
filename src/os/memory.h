// Aligned blocks, and advice on their pages. Advice that a system does not take changes no result.
#pragma once

#include <cstddef>

namespace tw::os {

// Null if there is no room. `alignment` is a power of two, from that of a pointer up.
void* allocate_aligned(size_t alignment, size_t bytes);
void free_aligned(void* block);

size_t page_bytes();

enum class Advice {
  huge_pages,
  small_pages,
  load,     // of a mapped file: map them all at once, which is faster than a fault for each
  unload,   // of a mapped file: take them out of the process's memory; they stay readable
  discard,  // their contents are no longer needed
};

// Covers each page that the bytes touch; for `discard`, only those that they fill.
void advise(const void* start, size_t bytes, Advice advice);

}  // namespace tw::os
