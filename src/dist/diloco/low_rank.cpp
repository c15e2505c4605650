#include "dist/diloco/low_rank.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>

#include "core/device.h"
#include "core/error.h"
#include "core/tensor.h"
#include "tilewright/matmul.h"

namespace tw::dist {
namespace {

constexpr int iterations = 2;

tw_tensor view_of(const float* data, int64_t rows, int64_t columns) {
  return dense_tensor(const_cast<float*>(data), DType::f32, cpu_device, std::array{rows, columns});
}

void multiply(const tw_tensor& a, const tw_tensor& b, const tw_tensor& out) {
  const tw_matmul_args args = tw_default_matmul_args(&a, &b, &out);
  if (const tw_status status = tw_matmul(nullptr, &args); status != TW_OK) {
    throw Error(status, tw_last_error());
  }
}

// In f64, where the squares of small changes do not vanish.
double dot(std::span<const float> a, std::span<const float> b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0, std::plus(),
                               [](double x, double y) { return x * y; });
}

// Gram-Schmidt. A vector that the earlier ones span is only rounding errors by then, and becomes 0.
void orthonormalise(std::span<float> vectors, size_t length) {
  for (size_t first = 0; first < vectors.size(); first += length) {
    const std::span vector = vectors.subspan(first, length);
    const double size_before = std::sqrt(dot(vector, vector));
    for (size_t earlier = 0; earlier < first; earlier += length) {
      const std::span other = vectors.subspan(earlier, length);
      const auto shared = static_cast<float>(dot(vector, other));
      std::ranges::transform(vector, other, vector.begin(),
                             [shared](float x, float y) { return x - shared * y; });
    }
    const double size = std::sqrt(dot(vector, vector));
    const double factor = size > 1e-4 * size_before ? 1 / size : 0;
    std::ranges::transform(vector, vector.begin(),
                           [factor](float x) { return static_cast<float>(x * factor); });
  }
}

}  // namespace

void factorise(const float* matrix, MatrixShape shape, int rank, BF16* factors) {
  std::vector<float> both(factor_elements(shape, rank));
  const std::span left = std::span(both).first(rank * shape.rows);
  const std::span right = std::span(both).last(rank * shape.columns);
  std::minstd_rand random;
  std::ranges::generate(right, [&] { return static_cast<float>(random()) * 0x1p-30F - 1; });

  const tw_tensor lefts = view_of(left.data(), rank, shape.rows);
  const tw_tensor rights = view_of(right.data(), rank, shape.columns);
  const tw_tensor whole = view_of(matrix, shape.rows, shape.columns);
  tw_tensor transposed = whole;
  std::swap(transposed.shape[0], transposed.shape[1]);
  std::swap(transposed.strides[0], transposed.strides[1]);
  for (int iteration = 0; iteration < iterations; ++iteration) {
    orthonormalise(right, shape.columns);
    multiply(rights, transposed, lefts);
    orthonormalise(left, shape.rows);
    multiply(lefts, whole, rights);
  }
  std::ranges::transform(both, factors, narrow<BF16, float>);
}

void multiply_factors(const BF16* factors, MatrixShape shape, int rank, float* matrix) {
  for (int64_t row = 0; row < shape.rows; ++row) {
    float* out = matrix + row * shape.columns;
    std::fill_n(out, shape.columns, 0.0F);
    for (int term = 0; term < rank; ++term) {
      const auto left = widen<float>(factors[term * shape.rows + row]);
      const BF16* right = factors + rank * shape.rows + term * shape.columns;
      for (int64_t column = 0; column < shape.columns; ++column) {
        out[column] += left * widen<float>(right[column]);
      }
    }
  }
}

}  // namespace tw::dist
