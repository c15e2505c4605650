#include "arrays.h"

#include <algorithm>

namespace tw::python {
namespace {

struct KnownLibrary {
  const char* module;
  ArrayLibrary* (*make)(nb::handle module);
  ArrayLibrary* library = nullptr;  // never freed: its objects must not outlive the interpreter
};

tw_device read_device(nb::dlpack::device device, const char* name) {
  switch (device.device_type) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value:
      return {TW_CPU, 0};
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value:
      return {TW_CUDA, device.device_id};
    case nb::device::rocm::value:
      return {TW_HIP, device.device_id};
    default:
      fail(PyExc_ValueError, "%s is on a device of DLPack type %d; expected cpu, cuda or hip", name,
           device.device_type);
  }
}

}  // namespace

ArrayLibrary& library_of(nb::handle object, const char* name) {
  static auto libraries = std::to_array<KnownLibrary>(
      {{"numpy", make_numpy_library}, {"torch", make_torch_library}, {"cupy", make_cupy_library}});
  for (KnownLibrary& known : libraries) {
    if (known.library == nullptr) {
      PyObject* module = PyDict_GetItemString(PyImport_GetModuleDict(), known.module);
      if (module == nullptr || module == Py_None) {
        continue;
      }
      known.library = known.make(module);
    }
    if (known.library->owns(object)) {
      return *known.library;
    }
  }
  if (!dlpack_library().owns(object)) {
    fail(PyExc_TypeError, "%s is a %U; expected a NumPy array, a torch tensor or a DLPack array",
         name, nb::inst_name(object).ptr());
  }
  return dlpack_library();
}

void require_rank(int rank, const char* name) {
  if (rank > TW_MAX_RANK) {
    fail(PyExc_ValueError, "%s has %d axes; expected at most %d", name, rank, TW_MAX_RANK);
  }
}

tw_tensor read_dlpack(nb::handle array, const char* name, const nb::dlpack::dltensor& tensor) {
  require_rank(tensor.ndim, name);
  tw_tensor view = tw_dense_tensor(static_cast<char*>(tensor.data) + tensor.byte_offset,
                                   dtype_of(array, name, tensor.dtype),
                                   read_device(tensor.device, name), tensor.ndim, tensor.shape);
  if (tensor.strides != nullptr) {
    std::copy_n(tensor.strides, tensor.ndim, view.strides);
  }
  return view;
}

nb::object shape_tuple(const tw_tensor& tensor) {
  nb::object shape = nb::steal(PyTuple_New(tensor.rank));
  if (!shape.is_valid()) {
    throw nb::python_error();
  }
  for (int axis = 0; axis < tensor.rank; ++axis) {
    PyTuple_SetItem(shape.ptr(), axis, nb::int_(tensor.shape[axis]).release().ptr());
  }
  return shape;
}

}  // namespace tw::python
