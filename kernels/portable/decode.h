// The relayout of a matmul operand that the main loop cannot multiply as it is stored. Each thread
// decodes a run along K, and stores it in aligned rows of the type that the loop takes.
#pragma once

#include "common/gemm_extras.h"
#include "common/split.h"

namespace tw::portable {

// Stands for f32 times split_factor as three bf16 parts, which add up to it exactly.
struct SplitF32 {};

template <DType from, class To>
struct Decode {
  using Arguments = DecodeArguments;
  static constexpr int threads = RelayoutArguments::threads;

  static TW_INLINE void run(const Arguments& arguments) {
    const RelayoutArguments& copy = arguments.copy;
    const int chunks = copy.block_chunks;
    const Position at = copy.grid.corner(block_index(), threads / chunks, chunks * coded_run)
                            .moved(thread_index() / chunks, thread_index() % chunks * coded_run);
    wait_for_earlier_kernels();
    allow_next_kernel();
    if (at.row >= copy.rows || at.column >= round_up(copy.columns, unit) ||
        (!splits && !arguments.condition.holds())) {
      return;
    }
    Matrix stored = copy.from;
    stored.dtype = from;  // now known to the compiler
    Real values[coded_run] = {};
    if (at.column < copy.columns) {
      const int count = smaller(coded_run, copy.columns - at.column);
      decode(stored, arguments.coding, {at.outer, at.inner, at.row, at.column, 0, 1, count},
             values);
    }
    const int64_t line = copy.to.offset(at.outer, at.inner, at.row, 0);
    if constexpr (splits) {
      BF16* parts = static_cast<BF16*>(copy.to.data) + line +
                    int64_t{at.column / split_depth} * 2 * split_depth + at.column;
      if (!split(values, parts)) {
        *arguments.condition.flag = 1;
      }
    } else {
      store(values, static_cast<To*>(copy.to.data) + line + at.column);
    }
  }

 private:
  static constexpr bool splits = same_type<To, SplitF32>;
  static constexpr int unit = splits ? split_depth : coded_run;
  using Real = Choose<same_type<To, double>, double, float>;

  // Returns what it stored.
  template <class T>
  static TW_INLINE Vector<T, coded_run> store(const Real (&values)[coded_run], T* to) {
    Vector<T, coded_run> elements;
#pragma unroll
    for (int index = 0; index < coded_run; ++index) {
      elements[index] = narrow<T>(values[index]);
    }
    using Words = Vector<uint32_t, sizeof(elements) / 4>;
    *reinterpret_cast<Words*>(to) = bit_cast<Words>(elements);
    return elements;
  }

  // Fails for NaN, and for values whose products could overflow.
  static TW_INLINE bool split(float (&rest)[coded_run], BF16* parts) {
    bool fits = true;
#pragma unroll
    for (float& value : rest) {
      value *= split_factor;
      fits = fits && value > -split_limit && value < split_limit;
    }
#pragma unroll
    for (int part = 1; part <= 3; ++part) {
      const Vector<BF16, coded_run> taken = store(rest, parts + part % 3 * split_depth);
#pragma unroll
      for (int index = 0; index < coded_run; ++index) {
        rest[index] -= widen<float>(taken[index]);
      }
    }
    return fits;
  }
};

}  // namespace tw::portable
