// What a quantiser needs beyond a Row, on a GPU: common/rows/quantize.h lists it.
//
// A group's columns lie in neighbouring lanes at one step. The config makes those either part of a
// warp or the whole team.
#pragma once

#include "common/rows/quantize.h"
#include "portable/rows/narrowed.h"
#include "portable/rows/row.h"

namespace tw::portable {

template <class Op, RowConfig config>
class RowNarrower {
  using Whole = Row<Op, config>;
  using Team = typename Whole::Team;
  using Real = typename Whole::Real;
  static constexpr int width = config.width;
  static constexpr int group = config.quantizer.group;
  static constexpr DType out_type = Whole::type(Op::out);
  static constexpr bool is_packed = out_type == DType::e2m1_x2;

 public:
  explicit TW_INLINE RowNarrower(Whole& row) : row_(row) {}

  static TW_INLINE constexpr DType type(int slot) { return Whole::type(slot); }
  static TW_INLINE constexpr QuantizerForm form() { return config.quantizer; }

  TW_INLINE Real remember(Columns at, const Real& value) {
    return config.steps > 0 ? remembered_[at.step] = value : value;
  }

  template <class Step>
  TW_INLINE Real recall(Columns at, Step&& step, bool was_remembered) const {
    return config.steps > 0 && was_remembered ? remembered_[at.step] : step(at);
  }

  TW_INLINE void store(int slot, Columns at, const Real& value) const {
    auto bytes = Narrowed<out_type, width>::of(value);
    if (at.count > 0 && (!is_packed || width > 1 || at.first % 2 == 0)) {
      const int64_t stride = config.is_strided ? row_.operand(slot).column_stride : 1;
      const int64_t offset = row_.offset(slot) + (at.first >> (is_packed ? 1 : 0)) * stride;
      *reinterpret_cast<decltype(bytes)*>(static_cast<char*>(row_.operand(slot).data) + offset) =
          bytes;
    }
  }

  TW_INLINE void store_scale(int slot, Columns at, float scale) const {
    if (Team::lane() % group_lanes < batch && at.count > 0 && row_.is_live_) {
      const RowOperand& scales = row_.operand(slot);
      const uint32_t column = static_cast<uint32_t>(at.first) / larger(group, 1);
      rows::store_scale(scales.data, type(slot), row_.offset(slot) + column * scales.column_stride,
                        scale);
    }
  }

  // Floats that are not negative are ordered as their bits are, with NaN last.
  TW_INLINE void raise_to(int slot, float value) const {
    if (Team::lane() == 0 && row_.is_live_) {
      raise_atomically(static_cast<uint32_t*>(row_.operand(slot).data), bit_cast<uint32_t>(value));
    }
  }

  // Lanes past the end of the row take part in the exchanges too, with a count of 0.
  template <class Source, class Factor, class Finish>
  TW_INLINE void each_group(Source source, Factor factor, Finish finish) const {
    if constexpr (config.steps == 0) {
      for (int index = 0; index < divide_up(row_.columns(), config.lanes * width); ++index) {
        run_batch(index, source, factor, finish);
      }
    } else {
#pragma unroll
      for (int index = 0; index < config.steps; index += batch) {
        run_batch(index, source, factor, finish);
      }
    }
  }

 private:
  static constexpr int group_lanes = group > 0 ? group / width : config.lanes;

  // Where arithmetic is the limit, a group's lanes each work out the scale of another step.
  static constexpr bool rounds_cheaply =
      out_type == DType::i8 || out_type == DType::e4m3 || out_type == DType::e5m2;
  static constexpr bool is_within_warp = group_lanes <= lane_count;
  static constexpr bool shares_scales =
      !rounds_cheaply && config.is_full && config.steps == 4 && group > 0 && is_within_warp;
  static constexpr int batch = shares_scales ? smaller(group_lanes, 4) : 1;

  [[nodiscard]] TW_INLINE Columns columns_at(int index) const {
    return config.steps > 0 ? Team::columns_at(row_.begin_, row_.end_, index)
                            : Team::columns_at(row_.begin_ + index * Team::stride, row_.end_, 0);
  }

  template <class Source, class Factor, class Finish>
  TW_INLINE void run_batch(int first, Source source, Factor factor, Finish finish) const {
    const int own = Team::lane() % batch;
    Real values[batch];
    float own_peak = 0;
#pragma unroll
    for (int index = 0; index < batch; ++index) {
      const Columns at = columns_at(first + index);
      if constexpr (config.steps == 0) {
        row_.fetch(at);
      }
      values[index] = at.count > 0 ? source(at) : Real{0};
      const float peak = group_peak(values[index]);
      own_peak = index == own ? peak : own_peak;
    }
    const float own_factor = factor(columns_at(first + own), own_peak);
#pragma unroll
    for (int index = 0; index < batch; ++index) {
      const float its_factor =
          batch == 1 ? own_factor : read_lane(own_factor, lane_index() - own + index);
      finish(columns_at(first + index), values[index] * its_factor);
    }
  }

  [[nodiscard]] TW_INLINE float group_peak(const Real& value) const {
    // A maximum would lose NaN. Products with 0 keep it, on the units that have time to spare.
    float largest = 0;
    float zero = 0;
#pragma unroll
    for (int index = 0; index < width; ++index) {
      largest = maximum(largest, magnitude(value.parts[index]));
      zero = multiply_add(value.parts[index], 0.0F, zero);
    }
    Run<float, 1> peak = rows::size_of(Run<float, 1>(largest + zero));
    if constexpr (is_within_warp) {
      return across_lanes<group_lanes>(peak.parts[0], maximum);
    } else {
      row_.team_->reduce(peak, maximum);
      return peak.parts[0];
    }
  }

  Whole& row_;
  Real remembered_[larger(config.steps, 1)];
};

}  // namespace tw::portable
