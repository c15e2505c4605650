#include "reference/matmul.h"

#include <cmath>

#include "common/formats.h"
#include "reference/activations.h"

namespace tw::reference {
namespace {

template <class T>
Products multiply(const T* a, int64_t a_stride, const T* b, int64_t b_stride, int64_t count) {
  Products products;
  for (int64_t k = 0; k < count; ++k) {
    const double product = widen<double>(a[k * a_stride]) * widen<double>(b[k * b_stride]);
    products.sum += product;
    products.sum_of_magnitudes += std::abs(product);
    products.sum_of_squares += product * product;
  }
  if constexpr (same_type<T, int8_t>) {
    products.sum = static_cast<int32_t>(static_cast<int64_t>(products.sum));  // wraps, as i32 does
  }
  return products;
}

Products row_times_column(const tw_tensor& a, const tw_tensor& b, const Index& index) {
  Index in_a = {};  // [..., row, 0]
  Index in_b = {};  // [..., 0, column]
  int axis = 0;     // of out, which has no axis for a vector operand
  if (b.rank > 1) {
    in_b[0] = index[axis++];
  }
  if (a.rank > 1) {
    in_a[1] = index[axis++];
  }
  for (int batch_axis = 2; batch_axis < TW_MAX_RANK; ++batch_axis, ++axis) {
    in_a[batch_axis] = index[axis];
    in_b[batch_axis] = index[axis];
  }
  return with_type(DType{a.dtype}, [&]<class T>(T) {
    return multiply(static_cast<const T*>(a.data) + offset(a, in_a), stride_from_end(a, 0),
                    static_cast<const T*>(b.data) + offset(b, in_b),
                    stride_from_end(b, b.rank > 1 ? 1 : 0), size_from_end(a, 0));
  });
}

}  // namespace

MatmulElement matmul_element(const tw_matmul_args& args, const Index& index) {
  const Products products = row_times_column(*args.a, *args.b, index);
  const double scaled_sum = args.alpha * products.sum;
  const double scaled_c = args.beta == 0 ? 0 : args.beta * load(*args.c, index);
  const double bias = args.bias == nullptr ? 0 : load(*args.bias, index);
  const auto activation = static_cast<tw_activation>(args.activation);
  return {.products = products,
          .terms_magnitude = std::abs(scaled_sum) + std::abs(scaled_c) + std::abs(bias),
          .value = activate(activation, scaled_sum + scaled_c + bias)};
}

}  // namespace tw::reference
