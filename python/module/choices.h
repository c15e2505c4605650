// Arguments that are None or one of a few names.
#pragma once

#include <array>
#include <span>
#include <string>

#include "errors.h"

namespace tw::python {

// 0 for None, and from 1 on for the names.
inline int32_t parse_choice(nb::handle value, const char* argument,
                            std::span<const char* const> names) {
  if (value.is_none()) {
    return 0;
  }
  for (size_t index = 0; index < names.size() && nb::isinstance<nb::str>(value); ++index) {
    if (PyUnicode_CompareWithASCIIString(value.ptr(), names[index]) == 0) {
      return static_cast<int32_t>(index + 1);
    }
  }
  std::string expected = "None";
  for (const char* const& name : names) {
    expected += (&name == &names.back() ? " or '" : ", '") + std::string(name) + "'";
  }
  fail(PyExc_ValueError, "%s is %R; expected %s", argument, value.ptr(), expected.c_str());
}

// A tw_activation.
inline int32_t parse_activation(nb::handle name) {
  return parse_choice(name, "activation", std::array{"relu", "gelu", "gelu_tanh", "silu"});
}

}  // namespace tw::python
