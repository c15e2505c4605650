// Arrays that are read through __dlpack__: CuPy's, JAX's and any other library's.
#include <algorithm>
#include <memory>

#include "arrays.h"

namespace tw::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

// What __dlpack__ takes for "make the default stream wait for this array".
nb::object default_stream_argument(nb::handle array) {
  switch (nb::cast<int>(nb::int_(array.attr("__dlpack_device__")()[0]))) {
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value:
      return nb::int_(1);
    case nb::device::rocm::value:
      return nb::int_(0);
    default:
      return nb::none();
  }
}

nb::object export_capsule(nb::handle array, nb::handle stream) {
  const nb::object method = array.attr("__dlpack__");
  try {
    return method("stream"_a = stream, "max_version"_a = nb::make_tuple(1, 0));
  } catch (const nb::python_error& error) {
    // This is how the protocol detects a library from before version 1.
    if (!error.matches(PyExc_TypeError)) {
      throw;
    }
  }
  return method("stream"_a = stream);
}

// `Constraints` is nb::ro or nothing.
template <class... Constraints>
Array import_capsule(nb::handle array, const char* name, nb::handle capsule) {
  using Imported = nb::ndarray<Constraints...>;
  auto imported = std::make_unique<Imported>();
  if (!nb::try_cast(capsule, *imported, false)) {
    fail(PyExc_ValueError, "%s is read-only, or its __dlpack__ gave no valid capsule", name);
  }
  const tw_tensor view = read_dlpack(array, name,
                                     {.data = imported->data_handle(),
                                      .device = {imported->device_type(), imported->device_id()},
                                      .ndim = static_cast<int32_t>(imported->ndim()),
                                      .dtype = imported->dtype(),
                                      .shape = const_cast<int64_t*>(imported->shape_ptr()),
                                      .strides = const_cast<int64_t*>(imported->stride_ptr()),
                                      .byte_offset = imported->byte_offset()});
  return {view, nb::capsule(imported.release(),
                            [](void* held) noexcept { delete static_cast<Imported*>(held); })};
}

Array import_array(nb::handle array, const char* name, Access access, nb::handle stream) {
  const nb::object capsule = export_capsule(array, stream);
  return access == Access::write ? import_capsule<>(array, name, capsule)
                                 : import_capsule<nb::ro>(array, name, capsule);
}

// Memory of the library's, for a result.
struct Buffer {
  tw_device device;
  void* data = nullptr;

  explicit Buffer(const tw_tensor& tensor) : device(tensor.device) {
    size_t bytes = tw_dtype_size(tensor.dtype);
    for (int axis = 0; axis < tensor.rank; ++axis) {
      const auto size = static_cast<size_t>(tensor.shape[axis]);
      if (size > 0 && bytes > SIZE_MAX / size) {
        throw std::bad_alloc();
      }
      bytes *= size;
    }
    check(tw_buffer_allocate(device, std::max<size_t>(bytes, 1), &data));
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { tw_buffer_free(device, data); }
};

// DLPack says nothing of a library's streams or allocator. So an op runs on the default stream,
// into a buffer of ours, and is finished before the library sees the result or reuses an input.
class DlpackLibrary final : public ArrayLibrary {
 public:
  [[nodiscard]] bool owns(nb::handle object) const override {
    return nb::hasattr(object, "__dlpack__");
  }

  Array view(nb::handle array, const char* name, Access access) override {
    // JAX's capsules do not say that its arrays must never change.
    if (access == Access::write && nb::hasattr(array, "aval")) {
      fail(PyExc_ValueError, "%s is a JAX array, which is read-only", name);
    }
    return import_array(array, name, access, default_stream_argument(array));
  }

  Array allocate(nb::handle /*like*/, const tw_tensor& description) override {
    auto buffer = std::make_unique<Buffer>(description);
    tw_tensor view = description;
    view.data = buffer->data;
    return {view, nb::capsule(buffer.release(),
                              [](void* held) noexcept { delete static_cast<Buffer*>(held); })};
  }

  nb::object swap_axes(nb::handle owner, int /*first*/, int /*second*/) override {
    return nb::borrow(owner);
  }

  [[nodiscard]] bool needs_synchronizing() const override { return true; }

  nb::object publish(nb::handle like, const Array& result) override {
    constexpr std::array device_types = {nb::device::cpu::value, nb::device::cuda::value,
                                         nb::device::rocm::value};
    const tw_tensor& view = result.view;
    std::array<size_t, TW_MAX_RANK> shape = {};
    std::copy_n(view.shape, view.rank, shape.begin());
    const nb::object exported = nb::cast(nb::ndarray<nb::array_api>(
        view.data, view.rank, shape.data(), result.owner, view.strides,
        dtype_info(view.dtype).dlpack(), device_types.at(view.device.kind), view.device.index));
    return nb::hasattr(like, "__array_namespace__")
               ? like.attr("__array_namespace__")().attr("from_dlpack")(exported)
               : exported;
  }
};

// Ops run on CuPy's current stream, like CuPy's own, and so need no wait on either side.
class CupyLibrary final : public ArrayLibrary {
 public:
  explicit CupyLibrary(nb::handle cupy) : cupy_(nb::borrow(cupy)), ndarray_(cupy.attr("ndarray")) {}

  [[nodiscard]] bool owns(nb::handle object) const override { return has_type(object, ndarray_); }

  Array view(nb::handle array, const char* name, Access access) override {
    constexpr int no_wait = -1;
    return import_array(array, name, access, nb::int_(no_wait));
  }

  Array allocate(nb::handle like, const tw_tensor& description) override {
    // CuPy allocates on its current device, and refuses to work on arrays of another.
    const int current = nb::cast<int>(cupy_.attr("cuda").attr("runtime").attr("getDevice")());
    if (current != description.device.index) {
      fail(PyExc_ValueError, "the arrays are on %R; expected CuPy's current device, %d",
           nb::getattr(like, "device").ptr(), current);
    }
    const nb::object array =
        cupy_.attr("empty")(shape_tuple(description), dtype_info(description.dtype).name);
    return {view(array, "out", Access::write).view, array};
  }

  tw_stream stream(tw_device device) override {
    const nb::object current = cupy_.attr("cuda").attr("get_current_stream")(device.index);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<tw_stream>(nb::cast<uintptr_t>(current.attr("ptr")));
  }

 private:
  nb::object cupy_;
  nb::object ndarray_;
};

}  // namespace

ArrayLibrary* make_cupy_library(nb::handle cupy) {
  return new CupyLibrary(cupy);
}

ArrayLibrary& dlpack_library() {
  static DlpackLibrary library;
  return library;
}

}  // namespace tw::python
