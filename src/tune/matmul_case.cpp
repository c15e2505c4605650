#include "tune/matmul_case.h"

#include <algorithm>

namespace tw::tune {
namespace {

Sizes joined(Sizes batch, const Sizes& matrix) {
  batch.insert(batch.end(), matrix.begin(), matrix.end());
  return batch;
}

// Elements that an operand stores along K.
int64_t stored(int64_t k, DType dtype, bool is_sparse) {
  return is_sparse || info(dtype).kind == TypeKind::pair ? k / 2 : k;
}

}  // namespace

DType MatmulCase::output_type() const {
  const DType wider = info(dtype).size == 1 ? b_type() : dtype;
  const bool is_integer = dtype == DType::i8 && b_type() == DType::i8 && !scale_a && !scale_b;
  return out_dtype.value_or(info(wider).size > 1 ? wider : (is_integer ? DType::i32 : DType::bf16));
}

Sizes MatmulCase::a_shape() const {
  const int64_t depth = stored(k, dtype, a_is_sparse);
  return a_is_vector ? Sizes{depth} : joined(a_batch, {m, depth});
}

Sizes MatmulCase::b_shape() const {
  const int64_t depth = stored(k, b_type(), b_is_sparse);
  return b_is_vector ? Sizes{depth} : joined(b_batch, {depth, n});
}

Sizes MatmulCase::out_shape() const {
  if (!group_ends.empty()) {
    return {m, n};
  }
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
  return element_count(a_shape()) * info(dtype).size +
         element_count(b_shape()) * info(b_type()).size +
         element_count(out_shape()) * info(output_type()).size;
}

}  // namespace tw::tune
