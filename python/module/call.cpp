#include "call.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

#include <algorithm>
#include <functional>
#include <numeric>

namespace tw::python {
namespace {

// Faulting in a new array's small pages takes many times as long as writing it. NumPy asks for huge
// ones itself, and PyTorch does not.
Array with_huge_pages(Array array) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t page = 2 << 20;
  const tw_tensor& view = array.view;
  const auto start = reinterpret_cast<uintptr_t>(view.data);
  const auto bytes = static_cast<uintptr_t>(element_count(view)) * tw_dtype_size(view.dtype);
  if (view.device.kind == TW_CPU && bytes >= 2 * page) {
    const uintptr_t first = (start + page - 1) / page * page;
    madvise(static_cast<char*>(view.data) + (first - start), (start + bytes) / page * page - first,
            MADV_HUGEPAGE);
  }
#endif
  return array;
}

}  // namespace

Call::Call(nb::handle first, const char* name, const std::optional<std::string>& kernel)
    : like_(first),
      first_name_(name),
      library_(library_of(first, name)),
      first_(library_.view(first, name, Access::read)),
      context_(tw_default_context(first_.view.device)) {
  context_.kernel = kernel ? kernel->c_str() : nullptr;
  if (context_.device.kind != TW_CPU) {
    context_.stream = library_.stream(context_.device);
    context_.allocator = library_.serves_scratch() ? &allocator_ : nullptr;
  }
}

Array Call::view(nb::handle array, const char* name, Access access) {
  // Two libraries would disagree on the stream, and on what to return.
  if (&library_of(array, name) != &library_) {
    fail(PyExc_TypeError, "%s is a %U and %s is a %U; expected arrays of one library", first_name_,
         nb::inst_name(like_).ptr(), name, nb::inst_name(array).ptr());
  }
  return library_.view(array, name, access);
}

Array Call::allocate(tw_tensor description, bool swapped) {
  if (swapped) {
    std::swap(description.shape[1], description.shape[2]);
  }
  const tw_tensor dense = tw_dense_tensor(nullptr, description.dtype, context_.device,
                                          description.rank, description.shape);
  Array array = with_huge_pages(library_.allocate(like_, dense));
  if (swapped) {
    std::swap(array.view.shape[1], array.view.shape[2]);
    std::swap(array.view.strides[1], array.view.strides[2]);
    array.owner = library_.swap_axes(array.owner, 1, 2);
  }
  return array;
}

Array Call::output(nb::handle out, nb::handle dtype, tw_tensor description) {
  if (!dtype.is_none()) {
    description.dtype = parse_dtype(dtype, "out_dtype");
  }
  if (out.is_none()) {
    return with_huge_pages(library_.allocate(like_, description));
  }
  Array given = writable(out, "out");
  if (!dtype.is_none() && given.view.dtype != description.dtype) {
    fail(PyExc_TypeError, "out has type %s and out_dtype is %s; expected the same",
         dtype_info(given.view.dtype).name, dtype_info(description.dtype).name);
  }
  return given;
}

void* Call::allocate_scratch(void* user, size_t bytes, tw_stream /*stream*/) noexcept {
  Call& call = *static_cast<Call*>(user);
  const auto size = static_cast<int64_t>(std::max<size_t>(bytes, 1));
  const tw_tensor block = tw_dense_tensor(nullptr, TW_I8, call.context_.device, 1, &size);
  const nb::gil_scoped_acquire locked;
  try {
    return call.scratch_.emplace_back(call.library_.allocate(call.like_, block)).view.data;
  } catch (...) {
    call.scratch_error_ = std::current_exception();
    return nullptr;
  }
}

void Call::release_scratch(void* user, void* block, tw_stream /*stream*/) noexcept {
  const nb::gil_scoped_acquire locked;
  std::erase_if(static_cast<Call*>(user)->scratch_,
                [&](const Array& array) { return array.view.data == block; });
}

double element_count(const tw_tensor& tensor) {
  return std::accumulate(tensor.shape, tensor.shape + tensor.rank, 1.0, std::multiplies<>());
}

}  // namespace tw::python
