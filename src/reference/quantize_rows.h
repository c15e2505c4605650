// The quantisers' definition. The arguments are valid, in host memory, and have no row_counts.
//
// Rounding a scale is a step, and all that follows it differs on its two sides. So each stage is
// defined from the outputs of the stages before it, as the op left them: check them in this order.
#pragma once

#include <optional>

#include "reference/rows.h"
#include "tilewright/quantize_rows.h"

namespace tw::reference {

class QuantizedRows {
 public:
  explicit QuantizedRows(const tw_quantize_rows_args& args);

  Bounded tensor_scale();
  Bounded scale(const Index& index);
  // Before it is rounded, which also saturates it. The index is x's.
  Bounded element(const Index& index);
  // The byte of a packed output.
  Bounded pair(const Index& index);

 private:
  Bounded source(const Index& index);
  [[nodiscard]] Bounded outer_scale(const Index& index) const;
  // Of the elements of x at place(0) to place(count - 1).
  template <class Place>
  Bounded peak(int64_t count, const Place& place);

  tw_quantize_rows_args args_;
  double highest_;
  std::optional<NormRows> norm_;
};

}  // namespace tw::reference
