// NumPy's arrays, read through its array interface. Unlike DLPack and the buffer protocol, that
// also carries the types of ml_dtypes, and it costs 30 ns.
#include <algorithm>
#include <string_view>

#include "arrays.h"

namespace tw::python {
namespace {

// NumPy's PyArrayInterface: what the capsule `__array_struct__` points at.
struct ArrayInterface {
  int two;
  int rank;
  char kind;
  int item_size;
  int flags;
  const intptr_t* shape;
  const intptr_t* strides;  // in bytes
  void* data;
};

constexpr int native_byte_order_flag = 0x200;
constexpr int writable_flag = 0x400;

class NumpyLibrary final : public ArrayLibrary {
 public:
  explicit NumpyLibrary(nb::handle numpy)
      : numpy_(nb::borrow(numpy)),
        ndarray_(numpy.attr("ndarray")),
        memmap_(numpy.attr("memmap")),
        empty_(numpy.attr("empty")) {}

  [[nodiscard]] bool owns(nb::handle object) const override { return has_type(object, ndarray_); }

  Array view(nb::handle array, const char* name, Access access) override {
    // Other subclasses give the numbers a meaning that we would drop: a mask, or a unit.
    if (!array.type().is(ndarray_) && !array.type().is(memmap_)) {
      fail(PyExc_TypeError, "%s is a %U; expected a plain array, as numpy.asarray() returns", name,
           nb::inst_name(array).ptr());
    }
    const auto capsule = nb::borrow<nb::capsule>(nb::getattr(array, array_struct_));
    const auto& source = *static_cast<const ArrayInterface*>(capsule.data());
    if (access == Access::write && (source.flags & writable_flag) == 0) {
      fail(PyExc_ValueError, "%s is read-only; expected a writable array", name);
    }
    require_rank(source.rank, name);
    tw_tensor view = {.data = source.data,
                      .dtype = dtype_of(array, name, element_type(array, source)),
                      .device = {TW_CPU, 0},
                      .rank = source.rank,
                      .shape = {},
                      .strides = {}};
    for (int axis = 0; axis < source.rank; ++axis) {
      if (source.shape[axis] > 1 && source.strides[axis] % source.item_size != 0) {
        fail(PyExc_ValueError, "%s has a stride of %zd bytes; expected a multiple of %d", name,
             source.strides[axis], source.item_size);
      }
      view.shape[axis] = source.shape[axis];
      view.strides[axis] = source.strides[axis] / source.item_size;
    }
    return {view, nb::borrow(array)};
  }

  Array allocate(nb::handle /*like*/, const tw_tensor& description) override {
    return view(empty_(shape_tuple(description), dtype(description.dtype)), "out", Access::write);
  }

 private:
  // No type of ours, if the array has none.
  nb::dlpack::dtype element_type(nb::handle array, const ArrayInterface& source) {
    if ((source.flags & native_byte_order_flag) == 0) {
      return {};
    }
    // A kind's place here is its DLPack code. ml_dtypes gives some of its bytes the kind 'f' too.
    const size_t code = std::string_view("iuf  cb").find(source.kind);
    if (code != std::string_view::npos && (source.kind != 'f' || source.item_size > 1)) {
      return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * source.item_size), 1};
    }
    const auto name = nb::borrow<nb::str>(array.attr(dtype_).attr(type_).attr(name_));
    const auto known = std::ranges::find(dtypes, std::string_view(name.c_str()), &DType::name);
    return known == dtypes.end() ? nb::dlpack::dtype{} : known->dlpack();
  }

  nb::handle dtype(int32_t id) {
    nb::object& known = dtypes_.at(id - 1);
    if (!known.is_valid()) {
      const char* name = dtype_info(id).name;
      const nb::object home =
          nb::hasattr(numpy_, name) ? numpy_ : nb::module_::import_("ml_dtypes");
      if (!nb::hasattr(home, name)) {
        fail(PyExc_TypeError, "NumPy and ml_dtypes have no type %s", name);
      }
      known = numpy_.attr("dtype")(home.attr(name));
    }
    return known;
  }

  nb::object numpy_;
  nb::object ndarray_;
  nb::object memmap_;
  nb::object empty_;
  std::array<nb::object, dtypes.size()> dtypes_;
  nb::object array_struct_ = interned("__array_struct__");
  nb::object dtype_ = interned("dtype");
  nb::object type_ = interned("type");
  nb::object name_ = interned("__name__");
};

}  // namespace

ArrayLibrary* make_numpy_library(nb::handle numpy) {
  return new NumpyLibrary(numpy);
}

}  // namespace tw::python
