#include "dtypes.h"

#include <string_view>

namespace tw::python {
namespace {

std::string all_names() {
  std::string names;
  for (const DType& dtype : dtypes) {
    names += names.empty() ? "" : ", ";
    names += dtype.name;
  }
  return names;
}

}  // namespace

tw_dtype dtype_of(nb::handle array, const char* name, nb::dlpack::dtype dlpack) {
  for (const DType& dtype : dtypes) {
    if (dtype.dlpack() == dlpack) {
      return dtype.id;
    }
  }
  fail(PyExc_TypeError, "%s has type %S; expected one of %s", name,
       nb::getattr(array, "dtype", nb::str("unknown")).ptr(), all_names().c_str());
}

tw_dtype parse_dtype(nb::handle dtype, const char* name) {
  const nb::str text(nb::getattr(dtype, "__name__", dtype));
  std::string_view wanted = text.c_str();
  wanted.remove_prefix(wanted.rfind('.') + 1);  // "torch."; npos + 1 is 0
  for (const DType& known : dtypes) {
    if (wanted == known.name) {
      return known.id;
    }
  }
  fail(PyExc_TypeError, "%s is %R; expected one of %s", name, dtype.ptr(), all_names().c_str());
}

std::string device_name(tw_device device) {
  if (device.kind == TW_CPU) {
    return "cpu";
  }
  return (device.kind == TW_CUDA ? "cuda:" : "hip:") + std::to_string(device.index);
}

}  // namespace tw::python
