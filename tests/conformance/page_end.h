// Host memory that cannot be read past its end.
#pragma once

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "common/arithmetic.h"
#include "reference/elements.h"

namespace tw::test {

// A copy of a dense tensor that ends where a page with no access begins. Poison shows a stray read
// only if its value is used; this shows one that is not.
class AtPageEnd {
 public:
  explicit AtPageEnd(tw_tensor& view) {
    const size_t page = sysconf(_SC_PAGESIZE);
    const size_t bytes = reference::element_count(view) * tw_dtype_size(view.dtype);
    mapped_bytes_ = round_up(bytes, page) + page;
    mapping_ = mmap(nullptr, mapped_bytes_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT_EQ(mprotect(mapping_, mapped_bytes_ - page, PROT_READ | PROT_WRITE), 0);
    std::byte* end = static_cast<std::byte*>(mapping_) + mapped_bytes_ - page;
    view.data = std::memcpy(end - bytes, view.data, bytes);
  }
  ~AtPageEnd() { munmap(mapping_, mapped_bytes_); }
  AtPageEnd(const AtPageEnd&) = delete;
  AtPageEnd& operator=(const AtPageEnd&) = delete;

 private:
  void* mapping_;
  size_t mapped_bytes_;
};

}  // namespace tw::test
