// Reads and writes short runs of numbers whose type is known only at run time.
#pragma once

#include "common/matrix.h"

namespace tw {

// Calls body(index) for the first `count` of `length` indices. A short run lives in a GPU's
// registers, which only constants can index; a long one is for a CPU's compiler to vectorise.
template <int length, class Body>
TW_INLINE void for_first(int count, Body body) {
  if constexpr (length > 32) {
    for (int index = 0; index < count; ++index) {
      body(index);
    }
  } else {
#pragma unroll
    for (int index = 0; index < length; ++index) {
      if (index < count) {
        body(index);
      }
    }
  }
}

// The same where the other indices do no harm, which spares a GPU the tests.
template <int length, class Body>
TW_INLINE void for_at_least(int count, Body body) {
  for_first<length>(length > 32 ? count : length, body);
}

TW_INLINE constexpr bool holds_small_float(DType dtype) {
  return dtype >= DType::e4m3 && dtype <= DType::e8m0;
}

// The member of a batch whose `data` is a list of addresses, as a matrix that the batch repeats.
TW_INLINE Matrix listed_member(const Matrix& list, int64_t inner) {
  return {static_cast<void* const*>(list.data)[inner], list.dtype, list.row_stride,
          list.column_stride};
}

// `count` evenly spaced places in a batch of matrices, of a type that is f64, a small float, or
// one of with_type's.
struct MatrixRun {
  int64_t outer;
  int64_t inner;
  int64_t row;
  int64_t column;
  int row_step;
  int column_step;
  int count;

  // All the loads are issued before the first is used. A short run is padded with zero bits.
  template <class Real, int length>
  TW_INLINE void load(const Matrix& matrix, Real (&values)[length]) const {
    const auto convert = [&]<class T>(T, auto to_real) {
      T loaded[length];
      load_elements(matrix, loaded);
      for_at_least<length>(count, [&](int index) { values[index] = to_real(loaded[index]); });
    };
    const auto widened = [](auto element) { return widen<Real>(element); };
    if (holds_small_float(matrix.dtype)) {
      const SmallFloatFormat format = small_float_format(matrix.dtype);
      convert(uint8_t{}, [format](uint8_t bits) { return format.decode(bits); });
    } else if (matrix.dtype == DType::f64) {
      convert(double{}, widened);
    } else {
      with_type(matrix.dtype, [&](auto type) { convert(type, widened); });
    }
  }

  template <class T, int length>
  TW_INLINE void load_elements(const Matrix& matrix, T (&elements)[length]) const {
    const T* first = static_cast<const T*>(matrix.data) + start(matrix);
    const int64_t stride = step(matrix);
    for_at_least<length>(
        count, [&](int index) { elements[index] = index < count ? first[index * stride] : T{}; });
  }

  template <class Real, int length>
  TW_INLINE void store(const Matrix& matrix, const Real (&values)[length]) const {
    if (holds_small_float(matrix.dtype)) {
      const SmallFloatFormat format = small_float_format(matrix.dtype);
      store_elements<uint8_t, length>(
          matrix, [&](int index) { return format.encode(static_cast<float>(values[index])); });
    } else if (matrix.dtype == DType::f64) {
      store_as<double>(matrix, values);
    } else {
      with_type(matrix.dtype, [&]<class T>(T) { store_as<T>(matrix, values); });
    }
  }

  template <class T, class Real, int length>
  TW_INLINE void store_as(const Matrix& matrix, const Real (&values)[length]) const {
    store_elements<T, length>(matrix, [&](int index) { return narrow<T>(values[index]); });
  }

  // In elements.
  [[nodiscard]] TW_INLINE int64_t start(const Matrix& matrix) const {
    return matrix.offset(outer, inner, row, column);
  }
  [[nodiscard]] TW_INLINE int64_t step(const Matrix& matrix) const {
    return matrix.offset(0, 0, row_step, column_step);
  }

 private:
  template <class T, int length, class ElementAt>
  TW_INLINE void store_elements(const Matrix& matrix, ElementAt element_at) const {
    T* first = static_cast<T*>(matrix.data) + start(matrix);
    const int64_t stride = step(matrix);
    for_first<length>(count, [&](int index) { first[index * stride] = element_at(index); });
  }
};

}  // namespace tw
