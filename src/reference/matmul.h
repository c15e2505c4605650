// Matmul's definition, one output element at a time, so that a large result can be sampled.
#pragma once

#include "reference/elements.h"
#include "tilewright/matmul.h"

namespace tw::reference {

// The products of a row of a and a column of b. Their sizes bound a kernel's rounding errors.
struct Products {
  double sum = 0;
  double sum_of_magnitudes = 0;
  double sum_of_squares = 0;
};

struct MatmulElement {
  bool is_written = true;      // false outside the groups
  Products products;           // with the operands' scales
  double factor = 1;           // alpha * scale
  double terms_magnitude = 0;  // |factor * sum| + |beta * scale_c * c| + |bias|
  double pre_activation = 0;
  double activated = 0;
  double value = 0;  // before it is rounded to out's type
};

// The element of out at `index`. `args` is valid, in host memory, and neither packed nor indirect.
// Its outputs are not used.
MatmulElement matmul_element(const tw_matmul_args& args, Index index);

}  // namespace tw::reference
