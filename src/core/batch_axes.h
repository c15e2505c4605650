// Brings the leading axes of a matmul down to the two that back ends take.
#pragma once

#include <array>

#include "core/matmul.h"
#include "tilewright/tensor.h"

namespace tw {

// Problem is Matmul or GeneralMatmul.
template <class Problem>
class BatchAxes {
 public:
  // An axis of the output, and its stride in each of the problem's views.
  struct Axis {
    int64_t size;
    std::array<int64_t, std::tuple_size_v<decltype(Problem{}.views())>> strides;
  };

  // Takes a problem with no batch yet. Add its axes from the innermost outwards, then call finish.
  explicit BatchAxes(const Problem& problem) : problem_(problem) {}

  // An axis that only continues the rows, or the axis before it, lengthens that one: a batch of
  // inputs to one weight matrix becomes a single tall product.
  void add(const Axis& axis);

  // Gives the two longest axes to the problem, and returns how many slices the others cut it into.
  int64_t finish();

  [[nodiscard]] Problem slice(int64_t index) const;

 private:
  bool fold_into_rows(const Axis& axis);

  Problem problem_;
  std::array<Axis, TW_MAX_RANK> axes_;
  int count_ = 0;
};

}  // namespace tw
