// Reads matmul's activation and its further options: see tilewright._matmul_options.Options.
#pragma once

#include <list>

#include "call.h"
#include "tilewright/matmul.h"

namespace tw::python {

// Follows c, since beta is 1 by default if there is one.
void read_factors(nb::handle alpha, nb::handle beta, tw_matmul_args& args);

// Also sets the activation's default arguments.
void read_activation(nb::handle name, tw_matmul_args& args);

// Holds the views that it has put into the arguments.
class MatmulOptions {
 public:
  MatmulOptions(Call& call, const nb::dict& options, tw_matmul_args& args);

 private:
  void read(Call& call, const char* name, nb::handle value, tw_matmul_args& args);
  const tw_tensor* retyped(const tw_tensor* operand, const char* name, nb::handle dtype);

  std::list<Array> arrays_;
};

}  // namespace tw::python
