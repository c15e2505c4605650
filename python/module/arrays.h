// What an op needs from an array library: views of its arrays, new arrays, and its stream.
#pragma once

#include "dtypes.h"

namespace tw::python {

enum class Access : uint8_t { read, write };

// An argument of an op. Empty if the argument was None.
struct Array {
  tw_tensor view = {};
  nb::object owner;  // keeps the memory alive

  [[nodiscard]] const tw_tensor* get() const { return owner.is_valid() ? &view : nullptr; }
};

// One of these lives as long as the process for each library in use. All calls hold the GIL.
class ArrayLibrary {
 public:
  virtual ~ArrayLibrary() = default;

  [[nodiscard]] virtual bool owns(nb::handle object) const = 0;

  // `name` is the argument's, for errors.
  virtual Array view(nb::handle array, const char* name, Access access) = 0;

  // A new dense array on the device of `like`, with the type and shape of `description`.
  virtual Array allocate(nb::handle like, const tw_tensor& description) = 0;

  // What must own an array from allocate() once two axes of its view have changed places.
  virtual nb::object swap_axes(nb::handle owner, int first, int second) {
    return owner.attr("swapaxes")(first, second);
  }

  // The stream on which the library's users expect work for this GPU.
  virtual tw_stream stream(tw_device /*device*/) { return nullptr; }

  // Whether GPU scratch comes from allocate(), so that the process has one pool of memory.
  [[nodiscard]] virtual bool serves_scratch() const { return false; }

  // Whether the library reuses memory without regard to the stream, so that ops must wait.
  [[nodiscard]] virtual bool needs_synchronizing() const { return false; }

  // What the caller gets for an array from allocate(), once the op has written it.
  virtual nb::object publish(nb::handle /*like*/, const Array& result) { return result.owner; }
};

// Each takes the library's module.
ArrayLibrary* make_numpy_library(nb::handle numpy);
ArrayLibrary* make_torch_library(nb::handle torch);
ArrayLibrary* make_cupy_library(nb::handle cupy);

// Serves any other object that has __dlpack__.
ArrayLibrary& dlpack_library();

// Fails if `object` is no array. Imports nothing: a library that is not loaded has made no array.
ArrayLibrary& library_of(nb::handle object, const char* name);

// For the libraries' own use.

void require_rank(int rank, const char* name);
tw_tensor read_dlpack(nb::handle array, const char* name, const nb::dlpack::dltensor& tensor);
nb::object shape_tuple(const tw_tensor& tensor);

inline bool has_type(nb::handle object, nb::handle type) {
  return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr())) != 0;
}

// A name that is looked up on every call: made once, it is hashed once.
inline nb::object interned(const char* name) {
  return nb::steal(PyUnicode_InternFromString(name));
}

}  // namespace tw::python
