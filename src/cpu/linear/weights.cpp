#include "cpu/linear/weights.h"

#include <cstring>

#include "cpu/linear/arena.h"
#include "cpu/threads.h"

namespace tw::cpu {

const LinearKernels& linear_kernels_for(const Kernels& kernels) {
  const LinearKernels* found = &linear_ports.back()().back();
  for (const auto port : linear_ports) {
    for (const LinearKernels& candidate : port()) {
      if (candidate.name == kernels.name) {
        return candidate;
      }
      if (candidate.name.starts_with(kernels.family())) {
        found = &candidate;
      }
    }
  }
  return *found;
}

Weights::Weights(const StoredWeights& stored, const Kernels& packer, Bytes bytes)
    : PackedWeights(stored),
      kernels(packer),
      linear_kernels(linear_kernels_for(packer)),
      padded_k(round_up(k, span_size)),
      strips(divide_up(n, strip_columns)),
      strip_bytes(bytes.strip),
      encoded_bytes(bytes.encoded_row),
      memory_(allocate_from_arena(strips * strip_bytes)) {}

void Weights::prefetch(int64_t strip) const {
  prefetch_bytes(address(strip), smaller(prefetch_distance, (strips - strip) * strip_bytes));
}

void Weights::store(const float* values, int64_t count, const Matrix& to, int64_t row,
                    int64_t column) const {
  const ConstWords words = {reinterpret_cast<const std::byte*>(values)};
  kernels.finish({.out = to, .c = {}, .bias = {}}, {words, DType::f32, row, column, 1, count});
}

void Weights::pack_strips(const StoredWeights& stored, const PackStrip& pack) {
  // Threads that touch one fresh huge page at once each clear a page, and all but one in vain.
  constexpr int64_t task_bytes = 2 << 20;
  const int64_t task_strips = divide_up(task_bytes, strip_bytes);
  const int workers = workers_for(static_cast<double>(strips * strip_bytes));
  parallel_for(divide_up(strips, task_strips), workers, [&](int64_t task, int /*worker*/) {
    const int64_t end = smaller(strips, (task + 1) * task_strips);
    for (int64_t strip = task * task_strips; strip < end; ++strip) {
      const int64_t first = strip * strip_columns;
      const int64_t count = smaller<int64_t>(strip_columns, n - first);
      if (count < strip_columns || k < padded_k) {
        std::memset(address(strip), 0, strip_bytes);
      }
      pack(stored.rows.subspan(first, count), address(strip));
    }
  });
}

}  // namespace tw::cpu
