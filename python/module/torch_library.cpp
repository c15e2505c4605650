// PyTorch's tensors, reached through its Python objects alone, so that one build fits every
// version.
//
// This file sees memory only. Autograd, tracing, subclasses and lazy negation are dealt with before
// a tensor gets here, in tilewright/torch/_routing.py.
#include "arrays.h"

namespace tw::python {
namespace {

// DLPack's DLPackExchangeAPI, of major version 1. It reads a tensor with no Python call.
struct ExchangeApi {
  uint32_t major_version;
  uint32_t minor_version;
  const void* previous_api;
  const void* allocate;
  const void* export_managed;
  const void* import_managed;
  int (*borrow)(void* object, nb::dlpack::dltensor* tensor);  // optional
};

// Null in the versions of PyTorch that lack it.
const ExchangeApi* find_exchange_api(nb::handle tensor_type) {
  const nb::object capsule = nb::getattr(tensor_type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) {
    return nullptr;
  }
  const auto* api = static_cast<const ExchangeApi*>(nb::borrow<nb::capsule>(capsule).data());
  return api->major_version == 1 && api->borrow != nullptr ? api : nullptr;
}

class TorchLibrary final : public ArrayLibrary {
 public:
  explicit TorchLibrary(nb::handle torch)
      : internals_(torch.attr("_C")),
        tensor_(torch.attr("Tensor")),
        empty_(torch.attr("empty")),
        to_dlpack_(internals_.attr("_to_dlpack")),
        exchange_(find_exchange_api(tensor_)) {
    for (const DType& dtype : dtypes) {
      dtypes_.at(dtype.id - 1) = nb::getattr(torch, dtype.name, nb::none());
    }
  }

  [[nodiscard]] bool owns(nb::handle object) const override { return has_type(object, tensor_); }

  Array view(nb::handle array, const char* name, Access /*access*/) override {
    if (exchange_ != nullptr) {
      nb::dlpack::dltensor tensor;
      if (exchange_->borrow(array.ptr(), &tensor) != 0) {
        refuse(name);
      }
      return checked({read_dlpack(array, name, tensor), nb::borrow(array)}, name);
    }
    // These versions' DLPack may have no FP8, so small floats are exported as their bytes.
    const nb::object dtype = nb::getattr(array, dtype_);
    for (int id = TW_E4M3; id <= TW_E2M1_X2; ++id) {
      if (dtype.is(dtypes_.at(id - 1))) {
        tw_tensor bytes = export_view(array.attr("view")(dtypes_.at(TW_U8 - 1)), name);
        bytes.dtype = id;
        return {bytes, nb::borrow(array)};
      }
    }
    return checked({export_view(array, name), nb::borrow(array)}, name);
  }

  // torch.empty, and not DLPack's allocator, whose tensors cannot be resized. The shape goes by
  // keyword, which PyTorch parses 0.4 us faster.
  Array allocate(nb::handle like, const tw_tensor& description) override {
    if (dtypes_.at(description.dtype - 1).is_none()) {
      fail(PyExc_TypeError, "PyTorch has no type %s", dtype_info(description.dtype).name);
    }
    const nb::object shape = shape_tuple(description);
    const nb::object device = nb::getattr(like, device_);
    const std::array values = {shape.ptr(), dtypes_.at(description.dtype - 1).ptr(), device.ptr()};
    const nb::object tensor =
        nb::steal(PyObject_Vectorcall(empty_.ptr(), values.data(), 0, empty_keywords_.ptr()));
    if (!tensor.is_valid()) {
      throw nb::python_error();
    }
    return view(tensor, "out", Access::write);
  }

  // In place, since autograd restricts what may be done to a result that is a view.
  nb::object swap_axes(nb::handle owner, int first, int second) override {
    return owner.attr(transpose_)(first, second);
  }

  tw_stream stream(tw_device device) override {
    const auto handle = nb::cast<uintptr_t>(internals_.attr(current_stream_)(device.index));
    return reinterpret_cast<tw_stream>(handle);  // NOLINT(performance-no-int-to-ptr)
  }

  // The caching allocator ties a block to the current stream, and to a graph under capture.
  [[nodiscard]] bool serves_scratch() const override { return true; }

 private:
  tw_tensor export_view(nb::handle array, const char* name) {
    const nb::object capsule =
        nb::steal(PyObject_CallFunctionObjArgs(to_dlpack_.ptr(), array.ptr(), nullptr));
    if (!capsule.is_valid()) {
      refuse(name);
    }
    // The capsule's struct starts with the tensor.
    const void* managed = nb::borrow<nb::capsule>(capsule).data();
    return read_dlpack(array, name, *static_cast<const nb::dlpack::dltensor*>(managed));
  }

  // PyTorch conjugates lazily, by a bit that DLPack does not carry.
  static Array checked(Array array, const char* name) {
    if (array.view.dtype >= TW_COMPLEX_F32 && nb::cast<bool>(array.owner.attr("is_conj")())) {
      fail(PyExc_TypeError, "%s is lazily conjugated; expected its resolve_conj()", name);
    }
    return array;
  }

  // Raises from the error that PyTorch has set.
  [[noreturn]] static void refuse(const char* name) {
    nb::python_error cause;
    nb::raise_from(cause, PyExc_TypeError,
                   "%s is a sparse, nested, quantised or meta tensor; expected a dense one", name);
  }

  nb::object internals_;
  nb::object tensor_;
  nb::object empty_;
  nb::object to_dlpack_;
  const ExchangeApi* exchange_;
  std::array<nb::object, dtypes.size()> dtypes_;
  nb::object device_ = interned("device");
  nb::object dtype_ = interned("dtype");
  nb::object transpose_ = interned("transpose_");
  nb::object current_stream_ = interned("_cuda_getCurrentRawStream");
  nb::object empty_keywords_ = nb::make_tuple(interned("size"), interned("dtype"), device_);
};

}  // namespace

ArrayLibrary* make_torch_library(nb::handle torch) {
  return new TorchLibrary(torch);
}

}  // namespace tw::python
