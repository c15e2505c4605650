#include "model/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

namespace tw::model {
namespace {

// Advice that the system does not take changes no result.
void advise(std::string_view bytes, int advice) {
  const auto start = reinterpret_cast<uintptr_t>(bytes.data());
  const uintptr_t before = start % sysconf(_SC_PAGESIZE);
  madvise(reinterpret_cast<void*>(start - before), before + bytes.size(), advice);
}

}  // namespace

void load_pages(std::string_view bytes) {
#ifdef MADV_POPULATE_READ
  advise(bytes, MADV_POPULATE_READ);
#else
  advise(bytes, MADV_WILLNEED);
#endif
}

void release_pages(std::string_view bytes) {
  advise(bytes, MADV_DONTNEED);
}

void use_small_pages([[maybe_unused]] std::string_view bytes) {
#ifdef MADV_NOHUGEPAGE
  advise(bytes, MADV_NOHUGEPAGE);
#endif
}

}  // namespace tw::model
