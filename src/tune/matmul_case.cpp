#include "tune/matmul_case.h"

#include <algorithm>

namespace tw::tune {
namespace {

Sizes joined(Sizes batch, const Sizes& matrix) {
  batch.insert(batch.end(), matrix.begin(), matrix.end());
  return batch;
}

}  // namespace

DType MatmulCase::output_type() const {
  return out_dtype.value_or(info(dtype).is_float() ? dtype : info(dtype).sum);
}

Sizes MatmulCase::a_shape() const {
  return a_is_vector ? Sizes{k} : joined(a_batch, {m, k});
}

Sizes MatmulCase::b_shape() const {
  return b_is_vector ? Sizes{k} : joined(b_batch, {k, n});
}

Sizes MatmulCase::out_shape() const {
  const auto [shorter, longer] = std::ranges::minmax(a_batch, b_batch, {}, &Sizes::size);
  Sizes shape = longer;
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    int64_t& size = shape[shape.size() - shorter.size() + axis];
    size = size == 1 ? shorter[axis] : size;
  }
  if (!a_is_vector) {
    shape.push_back(m);
  }
  if (!b_is_vector) {
    shape.push_back(n);
  }
  return shape;
}

double MatmulCase::operations() const {
  return 2 * element_count(out_shape()) * static_cast<double>(k);
}

double MatmulCase::bytes() const {
  return (element_count(a_shape()) + element_count(b_shape())) * info(dtype).size +
         element_count(out_shape()) * info(output_type()).size;
}

}  // namespace tw::tune
