// The row ops' definitions, one output element at a time, so that a large result can be sampled.
// The arguments are valid and in host memory, and their outputs are not used.
#pragma once

#include <map>

#include "reference/bounded.h"
#include "reference/elements.h"
#include "tilewright/rope.h"

namespace tw::reference {

// An exact element of a tensor, or `otherwise` if there is no such tensor.
Bounded element(const tw_tensor* tensor, const Index& index, double otherwise = 0);

// `index` with another column.
Index in_column(Index index, int64_t column);

// `index` without its column, for a tensor that has one element a row.
Index row_of(const Index& index);

// Remembers what was found for each row.
template <class Value>
class ByRow {
 public:
  template <class Find>
  Value operator()(const Index& index, const Find& find) {
    const Index row = in_column(index, 0);
    const auto known = values_.find(row);
    return known != values_.end() ? known->second : values_.emplace(row, find()).first->second;
  }

 private:
  std::map<Index, Value> values_;
};

class NormRows {
 public:
  NormRows(const tw_norm_args& args, bool is_layer_norm) : args_(args), centres_(is_layer_norm) {}

  [[nodiscard]] Bounded sum(const Index& index) const;
  Bounded mean(const Index& index);
  Bounded rstd(const Index& index);
  Bounded out(const Index& index);

  // Of `backward`, only d_out and d_sum are read.
  Bounded d_x(const tw_norm_backward_args& backward, const Index& index);
  // `input` is the weight, bias, scale or shift of the forward arguments.
  Bounded gradient(const tw_norm_backward_args& backward, const tw_tensor* input,
                   const Index& index);

 private:
  template <class Term>
  Bounded row_mean(const Index& index, const Term& term);
  Bounded normal(const Index& index);
  [[nodiscard]] Bounded weight(const Index& index) const;
  [[nodiscard]] Bounded gain(const Index& index) const;

  tw_norm_args args_;
  bool centres_;
  ByRow<Bounded> means_;
  ByRow<Bounded> rstds_;
  ByRow<std::pair<Bounded, Bounded>> projections_;
};

Bounded gate_out(const tw_gate_args& args, const Index& index);
Bounded gate_d_gate(const tw_gate_backward_args& args, const Index& index);
Bounded gate_d_up(const tw_gate_backward_args& args, const Index& index);

class SoftmaxRows {
 public:
  Bounded out(const tw_softmax_args& args, const Index& index);
  Bounded d_x(const tw_softmax_backward_args& args, const Index& index);

 private:
  ByRow<std::pair<Bounded, Bounded>> peaks_and_sums_;
  ByRow<Bounded> means_;
};

// An element of the turned `x`, which is the q or the k of `args`.
Bounded rope_element(const tw_rope_args& args, const tw_tensor* x, const Index& index);

}  // namespace tw::reference
