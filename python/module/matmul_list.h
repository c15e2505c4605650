// Matrices that lie anywhere in a device's memory, as one batch of a matmul.
#pragma once

#include <vector>

#include "call.h"

namespace tw::python {

class MatrixList {
 public:
  // Copies their addresses to their device, and waits for that.
  explicit MatrixList(const nb::iterable& matrices);

  // The batch as tw_indirect describes it. Fails if a matrix has moved since it was listed.
  [[nodiscard]] Array view(Call& call, const char* name, Access access) const;

  [[nodiscard]] const nb::tuple& matrices() const { return matrices_; }
  [[nodiscard]] const std::vector<void*>& addresses() const { return addresses_; }

 private:
  nb::tuple matrices_;
  tw_tensor first_ = {};
  std::vector<void*> addresses_;
  Array table_;  // the same, on the device
};

}  // namespace tw::python
