// A row as one GPU thread sees it: common/rows/problem.h lists what an op may ask of it.
#pragma once

#include "portable/rows/team.h"

namespace tw::portable {

template <class Op, RowConfig config>
class RowNarrower;

template <class Op, RowConfig config>
class Row {
 public:
  static constexpr int width = config.width;
  using Real = Run<float, width>;
  using Team = RowTeam<config>;
  using Narrower = RowNarrower<Op, config>;
  friend Narrower;

  // A team with no row left gets the task's first, and no columns of it. It still takes part in
  // the reductions of its warp.
  TW_INLINE Row(const RowLaunch& launch, const RowTask& task, Team& team, int ordinal)
      : launch_(&launch),
        team_(&team),
        index_(launch.problem, task.first_row + (ordinal < task.rows ? ordinal : 0)),
        is_live_(ordinal < task.rows),
        begin_(task.first_column),
        end_(is_live_ ? task.end_column : 0) {}

  // Starts all the loads of the kept operands at once.
  TW_INLINE void fetch() {
    if constexpr (requires { Op::is_wanted(*this); }) {
      is_live_ = is_live_ && Op::is_wanted(*this);
      end_ = is_live_ ? end_ : 0;
    }
    if constexpr (!is_long) {
      Team::template each<config.steps>(begin_, end_, [&](Columns at) { fetch(at); });
    }
  }

  static TW_INLINE constexpr bool has(int slot) { return type(slot) != no_type; }
  static TW_INLINE constexpr int variant() { return config.variant; }
  [[nodiscard]] TW_INLINE int columns() const { return launch_->problem.columns; }

  static TW_INLINE Real column_numbers() {
    Real numbers;
#pragma unroll
    for (int index = 0; index < width; ++index) {
      numbers.parts[index] = static_cast<float>(index);
    }
    return numbers;
  }

  [[nodiscard]] TW_INLINE Real load(int slot, Columns at) const {
    return Io::widen(slot < kept ? kept_[slot][at.step] : Io::fetch(address(slot, at), type(slot)),
                     type(slot));
  }

  TW_INLINE void store(int slot, Columns at, const Real& value) const {
    Io::store(address(slot, at), type(slot), value);
  }

  [[nodiscard]] TW_INLINE float number(int slot, int column = 0) const {
    const char* from = address(slot, {column});
    return Access<1>::widen(Access<1>::fetch(from, type(slot)), type(slot)).parts[0];
  }

  [[nodiscard]] TW_INLINE int64_t integer(int slot) const {
    const char* from = address(slot, {});
    return type(slot) == DType::i64 ? *reinterpret_cast<const int64_t*>(from)
                                    : *reinterpret_cast<const int32_t*>(from);
  }

  TW_INLINE void set(int slot, float value) const {
    if (has(slot) && is_live_ && Team::lane() == 0) {
      Access<1>::store(address(slot, {}), type(slot), value);
    }
  }

  [[nodiscard]] TW_INLINE int64_t offset(int slot) const {
    return index_.offset_in(operand(slot));
  }

  TW_INLINE bool seek(int slot, int64_t place) {
    places_[slot] = place;
    return place >= 0 && place < operand(slot).places;
  }

  TW_INLINE void raise(Fault fault, int slot) const {
    if (is_live_ && Team::lane() == 0) {
      launch_->fault.raise(fault, static_cast<int>(offset(slot)));
    }
  }

  template <class Step>
  TW_INLINE void each(Step&& step) const {
    pass<config.storing_batch()>(step);
  }

  template <class Step>
  TW_INLINE void each(int begin, int end, Step&& step) const {
    Team::template each<0>(begin, is_live_ ? end : 0, step);
  }

  template <class Step>
  [[nodiscard]] TW_INLINE auto sum(Step&& step) const {
    if constexpr (same_type<decltype(step(Columns{})), Real>) {
      return reduce([&](Columns at) { return several(step(at)); }, 0, plus).parts[0];
    } else {
      return reduce(step, 0, plus);
    }
  }

  template <class Step>
  [[nodiscard]] TW_INLINE float largest(Step&& step) const {
    return reduce([&](Columns at) { return several(step(at)); }, -infinity(), maximum).parts[0];
  }

  // The compiler keeps what it can in registers by itself.
  static TW_INLINE Real remember(Columns /*at*/, const Real& value) {
    return value;
  }

  template <class Step>
  static TW_INLINE Real recall(Columns at, Step&& step) {
    return step(at);
  }

  TW_INLINE void add_to(int sum, Columns at, const Real& value) const {
    team_->add_to(sum, at, value);
  }

  // A part of a Real is one column here, so there is nothing to sort within it.
  static TW_INLINE void unzip(float& /*first*/, float& /*second*/) {}
  static TW_INLINE void zip(float& /*first*/, float& /*second*/) {}

 private:
  using Io = Access<width>;
  using Words = typename Io::Words;
  static constexpr bool is_long = config.steps == 0;
  // A strip of long rows fetches no next row, which leaves room for a norm's weight.
  static constexpr int kept = Op::kept + (is_long && config.sums != 0 ? 1 : 0);

  static TW_INLINE constexpr DType type(int slot) {
    return static_cast<DType>(config.types >> RowConfig::type_bits * slot & 31);
  }

  [[nodiscard]] TW_INLINE const RowOperand& operand(int slot) const {
    return launch_->problem.operands[slot];
  }

  [[nodiscard]] TW_INLINE char* address(int slot, Columns at) const {
    const RowOperand& from = operand(slot);
    char* row = Io::address(from.data, type(slot),
                            index_.offset_in(from) + places_[slot] * from.place_stride);
    return Io::address(row, type(slot), at.first * (config.is_strided ? from.column_stride : 1));
  }

  TW_INLINE void fetch(Columns at) const {
#pragma unroll
    for (int slot = 0; slot < kept; ++slot) {
      if (has(slot)) {
        kept_[slot][at.step] = at.count > 0 ? Io::fetch(address(slot, at), type(slot)) : Words{};
      }
    }
  }

  // A long row is fetched a batch of steps at a time, as no load would move above a store. The
  // compiler drops the loads that a pass does not use.
  template <int batch, class Step>
  TW_INLINE void pass(Step&& step) const {
    if constexpr (is_long) {
#pragma unroll 1
      for (int begin = begin_; begin < end_; begin += batch * Team::stride) {
#pragma unroll
        for (int index = 0; index < batch; ++index) {
          const Columns at = Team::columns_at(begin, end_, index);
          fetch(at);
          team_->fetch_sums(at);
        }
        Team::template each<batch>(begin, end_, step);
      }
    } else {
      Team::template each<config.steps>(begin_, end_, step);
    }
  }

  template <class Step, class Combine>
  TW_INLINE auto reduce(Step&& step, float start, Combine combine) const {
    constexpr int count = parts_in<decltype(step(Columns{}))>;
    Run<float, count> totals = start;
    pass<config.reading_batch()>([&](Columns at) {
      const auto values = step(at);
#pragma unroll
      for (int index = 0; index < count * width; ++index) {
        float& total = totals.parts[index / width];
        total = combine(total, values.parts[index / width].parts[index % width]);
      }
    });
    team_->reduce(totals, combine);
    return totals;
  }

  const RowLaunch* launch_;
  Team* team_;
  RowIndex<config.axes> index_;
  bool is_live_;
  int begin_;
  int end_;
  int64_t places_[max_row_operands] = {};
  mutable Words kept_[larger(kept, 1)][is_long ? config.reading_batch() : config.steps] = {};
};

}  // namespace tw::portable
