#include "cpu/matmul/packed.h"

#include "cpu/matmul/block.h"
#include "cpu/threads.h"

namespace tw::cpu {
namespace {

template <class T>
void copy_elements(const Lines& from, T* to, int64_t width) {
  const auto* elements = reinterpret_cast<const T*>(from.data);
  for (int64_t k = 0; k < from.depth; ++k) {
    for (int64_t line = 0; line < width; ++line) {
      to[k * width + line] =
          line < from.count ? elements[line * from.line_stride + k * from.depth_stride] : T{};
    }
  }
}

}  // namespace

Packed::Packed(const Kernels& kernels, const Matrix& b, int64_t k, int64_t n)
    : kernels_(kernels),
      padded_k_(round_up(k, kernels.group)),
      padded_n_(kernels.padded(n)),
      memory_(allocate_memory(static_cast<size_t>(padded_k_ * padded_n_) * info(b.dtype).size)) {
  const int64_t nr = kernels.sizes.nr;
  const int64_t kc = int64_t{kernels.sizes.kc} * kernels.group;
  const int64_t pieces = divide_up(k, kc);
  const int workers = workers_for(static_cast<double>(k * n) / 2);
  parallel_for(divide_up(n, nr) * pieces, workers, [&](int64_t index, int /*worker*/) {
    const int64_t column = index / pieces * nr;
    const int64_t row = index % pieces * kc;
    fill(columns_of(b, column, smaller(nr, n - column), row, smaller(kc, k - row)), column, row);
  });
}

void Packed::fill(const Lines& from, int64_t column, int64_t k) {
  const int64_t width = kernels_.padded(from.count);
  std::byte* to = address(column, k, width);
  if (kernels_.widens) {
    with_type(kernels_.dtype,
              [&]<class T>(T) { copy_elements(from, reinterpret_cast<T*>(to), width); });
  } else {
    kernels_.pack_panel(from, {to, width * word_bytes});
  }
}

}  // namespace tw::cpu
