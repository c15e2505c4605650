// Failures, as Python's built-in exceptions.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>

#include "tilewright/base.h"

namespace nb = nanobind;

namespace tw::python {

// A handle of the C API, with the function that frees it.
template <class T>
using Owner = std::unique_ptr<T, void (*)(T*)>;

// Raises an exception of `type`. The format is PyErr_Format's: %S prints an object.
template <class... Values>
[[noreturn]] void fail(PyObject* type, const char* format, Values... values) {
  PyErr_Format(type, format, values...);
  throw nb::python_error();
}

// Raises the exception that matches a failed call's status, with the library's message.
inline void check(tw_status status) {
  switch (status) {
    case TW_OK:
      return;
    case TW_ERROR_FILE:
      fail(PyExc_OSError, "%s", tw_last_error());
    case TW_ERROR_ARGUMENT:
    case TW_ERROR_FORMAT:
      fail(PyExc_ValueError, "%s", tw_last_error());
    case TW_ERROR_TYPE:
      fail(PyExc_TypeError, "%s", tw_last_error());
    case TW_ERROR_MEMORY:
      fail(PyExc_MemoryError, "%s", tw_last_error());
    case TW_ERROR_PEER:
      fail(PyExc_ConnectionError, "%s", tw_last_error());
    case TW_ERROR_STOPPED:  // by a callback, which left its exception set
      throw nb::python_error();
    default:
      fail(PyExc_RuntimeError, "%s", tw_last_error());
  }
}

// Calls a C function while other Python threads run.
template <class Function, class... Arguments>
tw_status without_gil(Function function, Arguments... arguments) {
  const nb::gil_scoped_release release;
  return function(arguments...);
}

}  // namespace tw::python
