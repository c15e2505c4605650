// Quantising a model, with progress and Ctrl-C.
#include "tilewright/quantize.h"

#include "bindings.h"
#include "errors.h"

namespace tw::python {
namespace {

// An exception stops the work, and stays set until that has returned.
int32_t report(void* callback, const tw_quantize_progress* progress) {
  const nb::gil_scoped_acquire acquire;
  if (PyErr_CheckSignals() != 0) {
    return 1;
  }
  const nb::object result = nb::steal(PyObject_CallFunction(
      static_cast<PyObject*>(callback), "LL", progress->weights_done, progress->weights_in_all));
  return result.is_valid() ? 0 : 1;
}

void quantize(const nb::bytes& source, const nb::bytes& out, const char* type,
              const nb::callable& progress) {
  check(without_gil(tw_quantize, source.c_str(), out.c_str(), type, report, progress.ptr()));
}

}  // namespace

void bind_quantize(nb::module_& module) {
  module.def("quantize", quantize);
}

}  // namespace tw::python
