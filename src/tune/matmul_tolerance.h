// How far a matmul's results may be from the reference's, as follows from its operands.
#pragma once

#include "reference/matmul.h"
#include "tune/check.h"
#include "tune/matmul_case.h"

namespace tw::tune {

class MatmulTolerance {
 public:
  // `args` is the case's call, in host memory, and `device` is where it ran.
  MatmulTolerance(const MatmulCase& problem, const tw_matmul_args& args, tw_device device)
      : problem_(problem), args_(args), device_(device) {}

  [[nodiscard]] Expected pre_activation(const reference::MatmulElement& element) const;
  [[nodiscard]] Expected activated(const reference::MatmulElement& element) const;
  [[nodiscard]] Expected out(const reference::MatmulElement& element) const;

 private:
  [[nodiscard]] double rounding() const;
  [[nodiscard]] double of_sum(const reference::Products& products) const;
  [[nodiscard]] double of_products() const;

  const MatmulCase& problem_;
  const tw_matmul_args& args_;
  tw_device device_;
};

}  // namespace tw::tune
