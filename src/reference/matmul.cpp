#include "reference/matmul.h"

#include <bit>
#include <cmath>

#include "core/dtype.h"
#include "reference/activations.h"

namespace tw::reference {
namespace {

// A row of a or a column of b.
struct Line {
  const tw_tensor& elements;
  const tw_tensor* scale;
  const tw_tensor* zero;
  const tw_tensor* positions;
  int k_axis;   // counted from the last
  Index start;  // of the line in the operand, if that is no vector

  [[nodiscard]] bool is_pair() const { return info(DType{elements.dtype}).kind == TypeKind::pair; }
  [[nodiscard]] int stored_axis() const { return elements.rank == 1 ? 0 : k_axis; }
  [[nodiscard]] int64_t depth() const {
    return size_from_end(elements, stored_axis()) * (is_pair() || positions != nullptr ? 2 : 1);
  }

  [[nodiscard]] Index at(int64_t k, int axis) const {
    Index index = start;
    index[axis] = k;
    return index;
  }

  [[nodiscard]] double unscaled(int64_t k) const {
    if (is_pair()) {
      const auto* bytes = static_cast<const uint8_t*>(elements.data);
      const int bits = bytes[offset(elements, at(k / 2, stored_axis()))] >> k % 2 * 4 & 15;
      if (elements.dtype == TW_E2M1_X2) {
        return small_float_format(DType::e2m1).decode(bits);
      }
      return elements.dtype == TW_I4_X2 && bits >= 8 ? bits - 16 : bits;
    }
    if (positions == nullptr) {
      return load(elements, at(k, stored_axis()));
    }
    const auto places = static_cast<int>(load(*positions, at(k / 8, k_axis)));
    for (const int64_t stored : {k / 4 * 2 + 1, k / 4 * 2}) {
      if ((places >> stored % 4 * 2 & 3) == k % 4) {
        return load(elements, at(stored, stored_axis()));
      }
    }
    return 0;
  }

  // The side of the blocks, if `count` of them cover `size`.
  static int64_t side(int64_t size, int64_t count) {
    return static_cast<int64_t>(std::bit_ceil<uint64_t>((size + count - 1) / count));
  }

  [[nodiscard]] double value(int64_t k) const {
    if (scale == nullptr) {
      return unscaled(k);
    }
    const int line_axis = 1 - k_axis;
    const int scale_line_axis = scale->rank == 1 ? 0 : line_axis;
    const int64_t lines = elements.rank == 1 ? 1 : size_from_end(elements, line_axis);
    Index block = start;
    block[scale_line_axis] = start[line_axis] / side(lines, size_from_end(*scale, scale_line_axis));
    block[1 - scale_line_axis] = k / side(depth(), size_from_end(*scale, 1 - scale_line_axis));
    return (unscaled(k) - (zero == nullptr ? 0 : load(*zero, block))) * load(*scale, block);
  }

  [[nodiscard]] bool is_plain() const {
    return scale == nullptr && positions == nullptr && elements.dtype <= TW_I8;
  }
};

template <class ProductAt>
Products add_up(int64_t count, ProductAt product_at) {
  Products products;
  for (int64_t k = 0; k < count; ++k) {
    const double product = product_at(k);
    products.sum += product;
    products.sum_of_magnitudes += std::abs(product);
    products.sum_of_squares += product * product;
  }
  return products;
}

Products multiply(const Line& a, const Line& b) {
  if (!a.is_plain() || !b.is_plain() || a.elements.dtype != b.elements.dtype) {
    return add_up(a.depth(), [&](int64_t k) { return a.value(k) * b.value(k); });
  }
  // The same, several times as fast.
  return with_type(DType{a.elements.dtype}, [&]<class T>(T) {
    const T* row = static_cast<const T*>(a.elements.data) + offset(a.elements, a.start);
    const T* column = static_cast<const T*>(b.elements.data) + offset(b.elements, b.start);
    const int64_t a_stride = stride_from_end(a.elements, a.stored_axis());
    const int64_t b_stride = stride_from_end(b.elements, b.stored_axis());
    return add_up(a.depth(), [&](int64_t k) {
      return widen<double>(row[k * a_stride]) * widen<double>(column[k * b_stride]);
    });
  });
}

Products row_times_column(const tw_matmul_args& args, const Index& index) {
  Index in_a = {};  // [..., row, 0]
  Index in_b = {};  // [..., 0, column]
  int axis = 0;     // of out, which has no axis for a vector operand
  if (args.b->rank > 1) {
    in_b[0] = index[axis++];
  }
  if (args.a->rank > 1) {
    in_a[1] = index[axis++];
  }
  for (int batch_axis = 2; batch_axis < TW_MAX_RANK; ++batch_axis, ++axis) {
    in_a[batch_axis] = index[axis];
    in_b[batch_axis] = index[axis];
  }
  return multiply({*args.a, args.scale_a, args.zero_a, args.positions_a, 0, in_a},
                  {*args.b, args.scale_b, args.zero_b, args.positions_b, 1, in_b});
}

// Whether the row lies in a group. If groups have ends, also sets the index's group.
bool find_group(const tw_matmul_args& args, Index& index) {
  const auto row = static_cast<double>(index[1]);
  if (args.group_ends == nullptr) {
    return args.group_rows == nullptr || row < load(*args.group_rows, {index[2]});
  }
  for (index[2] = 0; index[2] < args.group_ends->shape[0]; ++index[2]) {
    if (row < load(*args.group_ends, {index[2]})) {
      return true;
    }
  }
  return false;
}

}  // namespace

MatmulElement matmul_element(const tw_matmul_args& args, Index index) {
  MatmulElement element;
  element.is_written = find_group(args, index);
  if (!element.is_written) {
    return element;
  }
  const auto or_one = [&](const tw_tensor* scale) {
    return scale == nullptr ? 1 : load(*scale, index);
  };
  element.products = row_times_column(args, index);
  if (args.out != nullptr && args.out->dtype == TW_I32 && args.scale_a == nullptr &&
      args.scale_b == nullptr) {
    element.products.sum =
        static_cast<int32_t>(static_cast<int64_t>(element.products.sum));  // wraps
  }
  element.factor = args.alpha * or_one(args.scale);
  const double scaled_sum = element.factor * element.products.sum;
  const double scaled_c =
      args.beta == 0 ? 0 : args.beta * or_one(args.scale_c) * load(*args.c, index);
  const double bias = args.bias == nullptr ? 0 : load(*args.bias, index);
  element.terms_magnitude = std::abs(scaled_sum) + std::abs(scaled_c) + std::abs(bias);
  const double x = element.pre_activation = scaled_sum + scaled_c + bias;

  const auto activation = static_cast<tw_activation>(args.activation);
  const auto [p, q] = args.activation_arguments;
  element.activated =
      args.is_gradient == 0
          ? activate(activation, x, p, q)
          : x * activation_slope(activation, load(*args.pre_activation, index), p, q);
  element.value = element.activated * or_one(args.scale_out);
  return element;
}

}  // namespace tw::reference
