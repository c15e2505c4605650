// The linear layer's definition, in three steps, so that a large result can be sampled: a row of x
// is normalised, multiplied with a row of weights, and one or two such sums become an output.
//
// `args` is valid and in host memory. Its `weights` is not used.
#pragma once

#include <span>
#include <vector>

#include "reference/matmul.h"
#include "tilewright/linear.h"

namespace tw::reference {

struct NormalizedRow {
  std::vector<double> values;
  std::vector<double> magnitudes;  // of the terms that each value is the sum of
};

NormalizedRow normalized_row(const tw_linear_args& args, int64_t row);

Products multiply_rows(std::span<const double> x, std::span<const float> weights);

// Output columns are counted through out, k_cache and v_cache in turn.
bool is_turned(const tw_linear_args& args, int64_t column);

// The columns of y that an output column is made from. With no gate or turn they are the same.
struct SourceColumns {
  int64_t own;
  int64_t partner;
};

SourceColumns source_columns(const tw_linear_args& args, int64_t column);

// An output before it is rounded, given y in those two columns.
double linear_output(const tw_linear_args& args, int64_t row, int64_t column, double own,
                     double partner);

}  // namespace tw::reference
