// What a quantiser needs beyond a Row, on a CPU: kernels/common/rows/quantize.h lists it.
#pragma once

#include "cpu/simd/row_access.h"

#include <atomic>

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

HWY_INLINE Floats magnitude(Floats x) {
  return hn::Abs(x.vector);
}

template <class Op, class Row>
class RowNarrower {
  using Real = typename Row::Real;
  static constexpr int width = Row::width;

 public:
  explicit HWY_INLINE RowNarrower(Row& row) : row_(row), rounder_(type(Op::out)) {}

  [[nodiscard]] HWY_INLINE DType type(int slot) const { return row_.views_[slot].dtype; }
  [[nodiscard]] HWY_INLINE QuantizerForm form() const {
    return row_.problem_.settings.quantizing.form;
  }

  [[nodiscard]] HWY_INLINE Real remember(Columns at, const Real& value) const {
    return row_.remember(at, value);
  }

  template <class Step>
  [[nodiscard]] HWY_INLINE Real recall(Columns at, Step&& step, bool was_remembered) const {
    return was_remembered && at.first < Row::remembered_columns
               ? row_.memory_.values[at.first / width]
               : step(at);
  }

  HWY_INLINE void store(int slot, Columns at, const Real& value) const {
    const auto values = bit_cast<std::array<float, width>>(value);
    std::array<uint8_t, width> bytes;
    // The build lets the compiler vectorise only the loops that ask for it.
    if (type(slot) == DType::i8) {
#pragma omp simd
      for (int index = 0; index < width; ++index) {
        bytes[index] = rows::ElementRounder::integer_bits(values[index]);
      }
    } else {
      const rows::ElementRounder rounder = rounder_;
#pragma omp simd
      for (int index = 0; index < width; ++index) {
        bytes[index] = rounder.bits(values[index]);
      }
    }
    if (type(slot) == DType::e2m1_x2) {
      std::array<uint8_t, width / 2> pairs;
#pragma omp simd
      for (int index = 0; index < width / 2; ++index) {
        pairs[index] = bytes[2 * index] | bytes[2 * index + 1] << 4;
      }
      store_bytes<width / 2>(slot, {at.first / 2, at.count / 2}, pairs.data());
    } else {
      store_bytes<width>(slot, at, bytes.data());
    }
  }

  HWY_INLINE void store_scale(int slot, Columns at, float scale) const {
    const auto& view = row_.views_[slot];
    const int column = at.first >> std::countr_zero<uint32_t>(form().group | 1 << 30);
    rows::store_scale(view.data, view.dtype, column * view.stride, scale);
  }

  // Floats that are not negative are ordered as their bits are, with NaN last.
  HWY_INLINE void raise_to(int slot, float value) const {
    const std::atomic_ref word(*reinterpret_cast<uint32_t*>(row_.views_[slot].data));
    const auto bits = bit_cast<uint32_t>(value);
    for (uint32_t known = word; known < bits && !word.compare_exchange_weak(known, bits);) {
    }
  }

  // A span of whole groups goes through each stage before the next, so that the divisions overlap.
  template <class Source, class Factor, class Finish>
  HWY_INLINE void each_group(Source source, Factor factor, Finish finish) const {
    std::array<Real, QuantizerForm::largest_group / width> values;
    const int last = row_.task_.end_column;
    for (int begin = row_.task_.first_column; begin < last; begin += QuantizerForm::largest_group) {
      const int end = smaller(begin + QuantizerForm::largest_group, last);
      row_.each(begin, end,
                [&](Columns at) HWY_ATTR { values[(at.first - begin) / width] = source(at); });
      for (int first = begin; first < end; first += form().group) {
        const Columns at = {first, smaller(form().group, end - first)};
        scale_group(reinterpret_cast<float*>(values.data()) + (first - begin), at, factor);
      }
      row_.each(begin, end,
                [&](Columns at) HWY_ATTR { finish(at, values[(at.first - begin) / width]); });
    }
  }

 private:
  template <class Factor>
  static HWY_INLINE void scale_group(float* values, Columns at, Factor factor) {
    const Tag<float> tag;
    Vec<float> peaks = hn::Zero(tag);
    for (int column = 0; column < at.count; column += lanes) {
      const Floats sizes = rows::size_of(several(Floats(hn::Load(tag, values + column)))).parts[0];
      const auto present = hn::FirstN(tag, smaller<int>(at.count - column, lanes));
      peaks = hn::Max(peaks, hn::IfThenElseZero(present, sizes.vector));
    }
    const Floats times = factor(at, hn::GetLane(hn::MaxOfLanes(tag, peaks)));
    for (int column = 0; column < at.count; column += lanes) {
      hn::Store(hn::Mul(hn::Load(tag, values + column), times.vector), tag, values + column);
    }
  }

  template <int whole>
  HWY_INLINE void store_bytes(int slot, Columns at, const uint8_t* bytes) const {
    const auto& view = row_.views_[slot];
    uint8_t* to = reinterpret_cast<uint8_t*>(view.data) + at.first * view.stride;
    store_bits<whole>(hn::LoadU(Tag<uint8_t, whole>(), bytes), to, view.stride, at.count);
  }

  Row& row_;
  rows::ElementRounder rounder_;
};

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
