// Each task packs blocks of A and B into panels, and sums one block of the output over all of K.
#include "cpu/matmul.h"

#include <algorithm>
#include <array>
#include <vector>

#include "common/arithmetic.h"
#include "core/dtype.h"
#include "core/error.h"
#include "cpu/backend.h"
#include "cpu/threads.h"

namespace tw::cpu {
namespace {

constexpr int64_t mr = 4;
constexpr int64_t nr = 8;
constexpr int64_t block = 64;

struct Packed : PackedMatrix {
  std::vector<char> bytes;
  Matrix view;
};

struct Place {
  int64_t outer, inner, row, column;
};

template <class Real>
Real element(const Matrix& matrix, int64_t offset) {
  return with_type(matrix.dtype, [&]<class T>(T) {
    return static_cast<Real>(widen<double>(static_cast<const T*>(matrix.data)[offset]));
  });
}

template <class Real>
void finish(const Epilogue& epilogue, const Place& at, Real sum) {
  const auto offset = [&](const Matrix& m) {
    return m.offset(at.outer, at.inner, at.row, at.column);
  };
  Real x = static_cast<Real>(epilogue.alpha) * sum;
  if (epilogue.c.data != nullptr) {
    x += static_cast<Real>(epilogue.beta) * element<Real>(epilogue.c, offset(epilogue.c));
  }
  if (epilogue.bias.data != nullptr) {
    x += element<Real>(epilogue.bias, offset(epilogue.bias));
  }
  switch (epilogue.activation) {
    case Activation::none:
      break;
    case Activation::relu:
      x = relu(x);
      break;
    case Activation::gelu:
      x = gelu(static_cast<float>(x));
      break;
    case Activation::gelu_tanh:
      x = gelu_tanh(static_cast<float>(x));
      break;
    case Activation::silu:
      x = silu(static_cast<float>(x));
      break;
  }
  with_type(epilogue.out.dtype, [&]<class T>(T) {
    static_cast<T*>(epilogue.out.data)[offset(epilogue.out)] = narrow<T>(x);
  });
}

template <class T, class Sum>
void pack_block(const Matrix& from, const Place& at, int64_t lines, int64_t depth, Sum* to) {
  for (int64_t line = 0; line < lines; ++line) {
    const T* source = static_cast<const T*>(from.data) +
                      from.offset(at.outer, at.inner, at.row + line, at.column);
    for (int64_t k = 0; k < depth; ++k) {
      to[k * block + line] = widen<Sum>(source[k * from.column_stride]);
    }
  }
}

template <class Sum>
void micro_kernel(int64_t depth, const Sum* a, const Sum* b, Sum* c) {
  std::array<std::array<Sum, nr>, mr> sums = {};
  for (int64_t k = 0; k < depth; ++k) {
    for (int i = 0; i < mr; ++i) {
      for (int j = 0; j < nr; ++j) {
        sums[i][j] += a[k * block + i] * b[k * block + j];
      }
    }
  }
  for (int i = 0; i < mr; ++i) {
    for (int j = 0; j < nr; ++j) {
      c[i * block + j] += sums[i][j];
    }
  }
}

template <class T, class Sum>
void multiply_block(const Matmul& problem, const Matrix& b, const Place& at) {
  const int64_t rows = std::min(block, problem.m - at.row);
  const int64_t columns = std::min(block, problem.n - at.column);
  std::array<Sum, block* block> a_panels = {};
  std::array<Sum, block* block> b_panels = {};
  std::array<Sum, block* block> sums = {};
  for (int64_t k = 0; k < problem.k; k += block) {
    const int64_t depth = std::min(block, problem.k - k);
    pack_block<T>(problem.a, {at.outer, at.inner, at.row, k}, rows, depth, a_panels.data());
    pack_block<T>(b.transposed(), {at.outer, at.inner, at.column, k}, columns, depth,
                  b_panels.data());
    for (int64_t i = 0; i < rows; i += mr) {
      for (int64_t j = 0; j < columns; j += nr) {
        micro_kernel(depth, &a_panels[i], &b_panels[j], &sums[i * block + j]);
      }
    }
  }
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) {
      const Place place = {at.outer, at.inner, at.row + i, at.column + j};
      const auto sum = static_cast<std::conditional_t<same_type<Sum, float>, float, int32_t>>(
          sums[i * block + j]);
      if (problem.epilogue.out.dtype == DType::i32) {
        finish<double>(problem.epilogue, place, sum);
      } else {
        finish<float>(problem.epilogue, place, sum);
      }
    }
  }
}

void check_kernel(const Context& context) {
  if (!context.kernel.empty() && context.kernel != "portable") {
    fail(TW_ERROR_ARGUMENT, "context.kernel is \"{}\"; expected one of: portable", context.kernel);
  }
}

}  // namespace

const char* matmul(const Context& context, const Matmul& problem) {
  check_kernel(context);
  const Matrix& b =
      problem.packed_b == nullptr ? problem.b : static_cast<const Packed*>(problem.packed_b)->view;
  const int64_t down = divide_up(problem.m, block);
  const int64_t across = divide_up(problem.n, block);
  const int64_t count = problem.batch.outer * problem.batch.inner * down * across;
  parallel_for(count, thread_count(), [&](int64_t index, int) {
    const int64_t matrix = index / (down * across);
    const Place at = {matrix / problem.batch.inner, matrix % problem.batch.inner,
                      index / across % down * block, index % across * block};
    with_type(problem.a.dtype, [&]<class T>(T) {
      multiply_block<T, std::conditional_t<std::is_integral_v<T>, uint32_t, float>>(problem, b, at);
    });
  });
  return "portable";
}

std::unique_ptr<PackedMatrix> pack(const Context& context, const Matrix& b, int64_t k, int64_t n) {
  check_kernel(context);
  auto packed = std::make_unique<Packed>();
  if (k * n > (int64_t{1} << 46)) {
    throw std::bad_alloc();
  }
  packed->bytes.resize(k * n * info(b.dtype).size);
  packed->view = {packed->bytes.data(), b.dtype, n, 1};
  with_type(b.dtype, [&]<class T>(T) {
    for (int64_t index = 0; index < k * n; ++index) {
      static_cast<T*>(packed->view.data)[index] =
          static_cast<const T*>(b.data)[b.offset(0, 0, index / n, index % n)];
    }
  });
  return packed;
}

}  // namespace tw::cpu
