#include "matmul_list.h"

#include <algorithm>

namespace tw::python {
namespace {

bool are_alike(const tw_tensor& one, const tw_tensor& other) {
  const auto agree = [&](int axis) {
    return one.shape[axis] == other.shape[axis] &&
           (one.shape[axis] <= 1 || one.strides[axis] == other.strides[axis]);
  };
  return one.rank == 2 && other.rank == 2 && one.dtype == other.dtype && agree(0) && agree(1) &&
         one.device.kind == other.device.kind && one.device.index == other.device.index;
}

}  // namespace

MatrixList::MatrixList(const nb::iterable& matrices) : matrices_(matrices) {
  if (matrices_.empty()) {
    fail(PyExc_ValueError, "matrices is empty; expected at least one");
  }
  const nb::object first = matrices_[0];
  Call call(first, "the first matrix", std::nullopt);
  first_ = call.first().view;
  for (const nb::handle matrix : matrices_) {
    const tw_tensor view = call.input(matrix, "a later one").view;
    if (!are_alike(view, first_)) {
      fail(PyExc_ValueError,
           "matrix %zu does not fit; expected two axes, and one type, device, shape and strides",
           addresses_.size());
    }
    if (reinterpret_cast<uintptr_t>(view.data) % tw_dtype_size(view.dtype) != 0) {
      fail(PyExc_ValueError, "matrix %zu is not aligned to its elements", addresses_.size());
    }
    addresses_.push_back(view.data);
  }
  const auto bytes = static_cast<int64_t>(addresses_.size() * sizeof(void*));
  table_ = call.allocate(tw_dense_tensor(nullptr, TW_I8, first_.device, 1, &bytes));
  call.run(0, [&](const tw_context* context) {
    const tw_status status =
        tw_copy(context, table_.view.data, static_cast<void*>(addresses_.data()), bytes);
    return status == TW_OK ? tw_synchronize(context) : status;
  });
}

Array MatrixList::view(Call& call, const char* name, Access access) const {
  size_t index = 0;
  for (const nb::handle matrix : matrices_) {
    const Array now =
        access == Access::read ? call.input(matrix, name) : call.writable(matrix, name);
    if (now.view.data != addresses_[index] || !are_alike(now.view, first_)) {
      fail(PyExc_ValueError,
           "matrix %zu of %s has moved or changed shape; expected a new MatrixList", index, name);
    }
    ++index;
  }
  Array batch = {first_, table_.owner};
  batch.view.data = table_.view.data;
  batch.view.rank = 3;
  std::ranges::copy(
      std::array{static_cast<int64_t>(addresses_.size()), first_.shape[0], first_.shape[1]},
      batch.view.shape);
  std::ranges::copy(std::array{int64_t{0}, first_.strides[0], first_.strides[1]},
                    batch.view.strides);
  return batch;
}

}  // namespace tw::python
