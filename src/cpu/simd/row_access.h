// Moves a Run of vectors between registers and a row of any float type and stride.
//
// The type is chosen anew for each run. That branch always goes the same way, and a run of several
// vectors makes it cheap, where an instance for each mix of types would take minutes to compile.
#pragma once

#include "cpu/simd/elements.h"
#include "cpu/simd/floats.h"

#include "core/dtype.h"
#include "cpu/rows/ports.h"

#undef TW_INLINE
#define TW_INLINE HWY_INLINE
HWY_BEFORE_NAMESPACE();
#include "common/rows/ops.h"

namespace tw::cpu::HWY_NAMESPACE {

HWY_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
  if constexpr (HWY_NATIVE_FMA != 0) {
    return hn::MulAdd(a.vector, b.vector, c.vector);
  } else {
    auto values = bit_cast<std::array<std::array<float, lanes>, 3>>(std::array{a, b, c});
    for (int lane = 0; lane < lanes; ++lane) {
      // The product is exact in f64. MinGW's std::fma rounds it.
      values[2][lane] =
          static_cast<float>(double{values[0][lane]} * values[1][lane] + values[2][lane]);
    }
    return hn::LoadU(Tag<float>(), values[2].data());
  }
}

HWY_INLINE Floats root_fast(Floats x) {
  return hn::Sqrt(x.vector);
}

// One row of an operand.
template <int vectors>
struct RowView {
  static constexpr int width = vectors * lanes;
  using Real = Run<Floats, vectors>;

  std::byte* data = nullptr;
  DType dtype = no_type;
  int64_t stride = 0;
  bool is_streamed = false;  // whole runs are stored past the cache; `data` starts a cache line

  [[nodiscard]] HWY_INLINE Real load(Columns at) const {
    return HWY_LIKELY(stride == 1 && at.count == width) ? load_any(at.first, 1, width)
                                                        : load_rare(*this, at);
  }

  HWY_INLINE void store(Columns at, const Real& values) const {
    if (HWY_LIKELY(stride == 1 && at.count == width)) {
      store_any(at.first, 1, width, values, is_streamed && at.first % lanes == 0);
    } else {
      store_rare(*this, at, values);
    }
  }

  [[nodiscard]] HWY_INLINE float element(int column) const {
    return HWY_LIKELY(dtype == DType::f32)
               ? reinterpret_cast<const float*>(data)[column * stride]
               : hn::GetLane(load_rare(*this, {column, 1}).parts[0].vector);
  }

  HWY_INLINE void set_element(float value) const {
    if (HWY_LIKELY(dtype == DType::f32)) {
      *reinterpret_cast<float*>(data) = value;
    } else {
      store_rare(*this, {0, 1}, value);
    }
  }

  template <class T>
  [[nodiscard]] HWY_INLINE Real load_as(int64_t first, int64_t step, int count) const {
    Real values;
    TW_UNROLL
    for (int index = 0; index < vectors; ++index) {
      const T* from = reinterpret_cast<const T*>(data) + (first + index * lanes) * step;
      const int left = count - index * lanes;
      values.parts[index] = left > 0 ? widen_bits<T, lanes>(load_bits<lanes>(from, step, left))
                                     : hn::Zero(Tag<float>());
    }
    return values;
  }

  template <class T>
  HWY_INLINE void store_as(int64_t first, int64_t step, int count, const Real& values,
                           bool streams) const {
    T* to = reinterpret_cast<T*>(data) + first * step;
    TW_UNROLL
    for (int index = 0; index < vectors; ++index) {
      const auto bits = narrow_to_bits<T>(values.parts[index].vector);
      if (streams) {
        hn::Stream(bits, Tag<Bits<T>>(), reinterpret_cast<Bits<T>*>(to) + index * lanes);
      } else if (count > index * lanes) {
        store_bits<lanes>(bits, to + index * lanes * step, step, count - index * lanes);
      }
    }
  }

  [[nodiscard]] HWY_INLINE Real load_any(int64_t first, int64_t step, int count) const {
    return dtype == DType::bf16  ? load_as<BF16>(first, step, count)
           : dtype == DType::f32 ? load_as<float>(first, step, count)
                                 : load_as<F16>(first, step, count);
  }

  HWY_INLINE void store_any(int64_t first, int64_t step, int count, const Real& values,
                            bool streams) const {
    return dtype == DType::bf16  ? store_as<BF16>(first, step, count, values, streams)
           : dtype == DType::f32 ? store_as<float>(first, step, count, values, streams)
                                 : store_as<F16>(first, step, count, values, streams);
  }

 private:
  // The end of a row, or a row that is not contiguous.
  static HWY_NOINLINE Real load_rare(RowView view, Columns at) {
    return view.load_any(at.first, view.stride, at.count);
  }

  static HWY_NOINLINE void store_rare(RowView view, Columns at, Real values) {
    view.store_any(at.first, view.stride, at.count, values, false);
  }
};

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
