// Host memory that cannot be read past its end.
#pragma once

#include <cstring>

#include "reference/elements.h"
#include "support/system.h"

namespace tw::test {

// A copy of a dense tensor that ends where a page with no access begins. Poison shows a stray read
// only if its value is used; this shows one that is not.
class AtPageEnd {
 public:
  explicit AtPageEnd(tw_tensor& view) {
    const size_t bytes = reference::element_count(view) * tw_dtype_size(view.dtype);
    copy_ = allocate_at_page_end(bytes);
    view.data = std::memcpy(copy_.get(), view.data, bytes);
  }

 private:
  std::shared_ptr<std::byte> copy_;
};

}  // namespace tw::test
