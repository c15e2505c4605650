// Turns sums into outputs: out = activation(alpha * sum + beta * c + bias).
//
// The types of c and bias and the activation are chosen anew for each vector. Those branches always
// go the same way, and cost less than the hundreds of instances that would remove them.
#pragma once

#include "cpu/simd/elements.h"
#include "cpu/simd/floats.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

// The arithmetic for an output of type Out: f64 for i32, and otherwise f32.
template <class Out>
struct Output {
  using Real = std::conditional_t<same_type<Out, int32_t>, double, float>;
  static constexpr int width = lanes * sizeof(Word) / sizeof(Real);
  using Reals = Vec<Real, width>;
  using RealTag = Tag<Real, width>;

  template <class V>
  static HWY_INLINE Reals to_reals(V values) {
    if constexpr (same_type<V, Reals>) {
      return values;
    } else if constexpr (same_type<Real, double>) {
      return hn::PromoteTo(RealTag(), values);
    } else {
      return hn::ConvertTo(RealTag(), values);
    }
  }

  static HWY_INLINE Reals load_sums(const std::byte* from, DType dtype) {
    return dtype == DType::f32 ? to_reals(load_words<float, width>(from))
                               : to_reals(load_words<int32_t, width>(from));
  }

  template <class T>
  static HWY_INLINE Reals load_as(const Matrix& matrix, int64_t offset, int64_t count) {
    const T* from = static_cast<const T*>(matrix.data) + offset;
    if (matrix.column_stride == 0) {
      return hn::Set(RealTag(), widen<Real>(*from));
    }
    return to_reals(widen_bits<T, width>(load_bits<width>(from, matrix.column_stride, count)));
  }

  static HWY_INLINE Reals load(const Matrix& matrix, int64_t row, int64_t column, int64_t count) {
    const int64_t offset = matrix.offset(0, 0, row, column);
    switch (matrix.dtype) {
      case DType::f16:
        return load_as<F16>(matrix, offset, count);
      case DType::bf16:
        return load_as<BF16>(matrix, offset, count);
      case DType::i8:
      case DType::boolean:
        return load_as<int8_t>(matrix, offset, count);
      case DType::i32:
        return load_as<int32_t>(matrix, offset, count);
      default:
        return load_as<float>(matrix, offset, count);
    }
  }

  // The whole formula, for `count` outputs from (row, column) on.
  static HWY_INLINE Reals evaluate(const Epilogue& epilogue, Reals sums, int64_t row,
                                   int64_t column, int64_t count) {
    Reals x = hn::Mul(hn::Set(RealTag(), static_cast<Real>(epilogue.alpha)), sums);
    if (epilogue.c.data != nullptr) {
      const Reals beta = hn::Set(RealTag(), static_cast<Real>(epilogue.beta));
      x = hn::MulAdd(beta, load(epilogue.c, row, column, count), x);
    }
    if (epilogue.bias.data != nullptr) {
      x = hn::Add(x, load(epilogue.bias, row, column, count));
    }
    if constexpr (same_type<Real, float>) {
      return activate(epilogue.activation, x).vector;
    } else {
      return epilogue.activation == Activation::relu ? hn::Max(without_nan(x), hn::Zero(RealTag()))
                                                     : x;
    }
  }

  static HWY_INLINE Reals without_nan(Reals x) { return hn::IfThenZeroElse(hn::IsNaN(x), x); }

  static HWY_INLINE Vec<Bits<Out>, width> round(Reals x) {
    if constexpr (same_type<Real, float>) {
      return narrow_to_bits<Out>(x);
    } else {
      const Reals low = hn::Set(RealTag(), hwy::LimitsMin<int32_t>());
      const Reals high = hn::Set(RealTag(), hwy::LimitsMax<int32_t>());
      const Reals whole = hn::Round(hn::Min(hn::Max(without_nan(x), low), high));
      return hn::BitCast(Tag<uint32_t, width>(), hn::DemoteTo(Tag<int32_t, width>(), whole));
    }
  }
};

template <class Out>
HWY_NOINLINE void finish_rows(const Epilogue& epilogue, const Sums& block) {
  using Output = Output<Out>;
  constexpr int width = Output::width;
  const Sums sums = block;  // locals, which the stores cannot be taken to change
  const Matrix out = epilogue.out;
  for (int64_t row = 0; row < sums.rows; ++row) {
    Out* to = static_cast<Out*>(out.data) + out.offset(0, 0, sums.row + row, sums.column);
    for (int64_t column = 0; column < sums.columns; column += width) {
      const int64_t count = sums.columns - column;
      const auto sum = Output::load_sums(sums.words.from(row, column).data, sums.dtype);
      const auto x = Output::evaluate(epilogue, sum, sums.row + row, sums.column + column, count);
      store_bits<width>(Output::round(x), to + column * out.column_stride, out.column_stride,
                        count);
    }
  }
}

// How plain sums are rounded. A port may know a faster way for the sums of some instruction.
struct PortableRounding {
  template <class Out, class V>
  static HWY_INLINE Vec<Bits<Out>> to_bits(V sums) {
    return narrow_to_bits<Out>(sums);
  }
};

// The commonest cases: sums that are only to be rounded into contiguous rows, perhaps after a bias,
// which is given in f32 and in whole vectors.
template <class Out, class Rounding, class... Bias>
HWY_NOINLINE void store_rows(const Matrix& out, const Sums& block, const Bias*... bias) {
  using Sum = std::conditional_t<same_type<Out, int32_t>, int32_t, float>;
  const Sums sums = block;
  const int64_t stride = out.row_stride;
  Out* to = static_cast<Out*>(out.data) + out.offset(0, 0, sums.row, sums.column);
  const int64_t whole = sums.columns / lanes * lanes;
  for (int64_t row = 0; row < sums.rows; ++row, to += stride) {
    const auto store = [&](int64_t column, int64_t count) HWY_ATTR {
      auto values = load_words<Sum>(sums.words.from(row, column).data);
      ((values = hn::Add(values, hn::Load(Tag<Sum>(), bias + column))), ...);
      store_bits<lanes>(Rounding::template to_bits<Out>(values), to + column, 1, count);
    };
    for (int64_t column = 0; column < whole; column += lanes) {
      store(column, lanes);
    }
    if (whole < sums.columns) {
      store(whole, sums.columns - whole);
    }
  }
}

template <class Out, class Rounding>
void store_rows_with_bias(const Epilogue& epilogue, const Sums& sums) {
  alignas(cache_line) std::array<float, 256> bias;
  for (int64_t first = 0; first < sums.columns; first += bias.size()) {
    const int64_t count = smaller<int64_t>(bias.size(), sums.columns - first);
    for (int64_t column = 0; column < count; column += lanes) {
      hn::Store(Output<Out>::load(epilogue.bias, 0, sums.column + first + column, count - column),
                Tag<float>(), &bias[column]);
    }
    store_rows<Out, Rounding>(
        epilogue.out,
        {sums.words.from(0, first), sums.dtype, sums.row, sums.column + first, sums.rows, count},
        bias.data());
  }
}

template <class Out, class Rounding>
HWY_INLINE void finish_as(const Epilogue& epilogue, const Sums& sums) {
  constexpr bool is_integer = same_type<Out, int32_t>;
  const bool is_contiguous = epilogue.out.column_stride == 1 || epilogue.out.column_stride == 0;
  if (is_contiguous && is_integer == (sums.dtype == DType::i32)) {
    if (epilogue.is_plain()) {
      return store_rows<Out, Rounding>(epilogue.out, sums);
    }
    if constexpr (!is_integer) {
      if (epilogue.alpha == 1 && epilogue.only_scales_and_shifts()) {
        return store_rows_with_bias<Out, Rounding>(epilogue, sums);
      }
    }
  }
  finish_rows<Out>(epilogue, sums);
}

template <class Rounding>
void finish_by_rows(const Epilogue& epilogue, const Sums& sums) {
  switch (epilogue.out.dtype) {
    case DType::f16:
      return finish_as<F16, Rounding>(epilogue, sums);
    case DType::bf16:
      return finish_as<BF16, Rounding>(epilogue, sums);
    case DType::i32:
      return finish_as<int32_t, Rounding>(epilogue, sums);
    default:
      return finish_as<float, Rounding>(epilogue, sums);
  }
}

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
