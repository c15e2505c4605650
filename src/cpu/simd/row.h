// A row as a core sees it: kernels/common/rows/problem.h lists what an op may ask of it.
//
// Each pass reads the row again, from the cache. The first two each fetch half of the next row as
// they go, and the last one stores, so that memory stays busy.
#pragma once

#include "cpu/simd/row_access.h"
#include "cpu/simd/row_narrower.h"

#include <hwy/cache_control.h>

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

// For rows that are short, or in the cache: one vector at a time, under a mask that costs no call.
// The core overlaps a row with the next ones, and fetches those by itself.
template <class T>
struct ShortRuns {
  static HWY_INLINE Run<Floats, 1> load(const RowView<1>& view, Columns at) {
    return view.load_as<T>(at.first, 1, at.count);
  }

  static HWY_INLINE void store(const RowView<1>& view, Columns at, const Run<Floats, 1>& values) {
    view.store_as<T>(at.first, 1, at.count, values, false);
  }
};

// For the quantisers, whose operands differ in type.
template <>
struct ShortRuns<void> {
  static HWY_INLINE Run<Floats, 1> load(const RowView<1>& view, Columns at) {
    return view.load_any(at.first, 1, at.count);
  }

  static HWY_INLINE void store(const RowView<1>& view, Columns at, const Run<Floats, 1>& values) {
    view.store_any(at.first, 1, at.count, values, false);
  }
};

template <class Runs>
constexpr bool are_short = false;
template <class T>
inline constexpr bool are_short<ShortRuns<T>> = true;

// `Runs` loads and stores the runs, if all operands are contiguous and of its one type.
template <class Op, class Runs>
class Row {
  static constexpr bool has_one_type = !same_type<Runs, void>;
  static constexpr bool is_short = are_short<Runs>;
  // Half of a head of 64 fills two vectors.
  static constexpr int vectors = is_short ? 1 : (same_type<Op, rows::Rope> ? 2 : 4);
  using View = RowView<vectors>;

 public:
  static constexpr int width = View::width;
  using Real = typename View::Real;
  using Narrower = RowNarrower<Op, Row>;
  friend Narrower;
  static constexpr int remembered_columns = 8192;

  // What is indexed by variables stays outside, so that the rest can live in registers.
  struct Memory {
    explicit HWY_INLINE Memory(const RowProblem& problem) : index(problem, 0, 1) {}

    RowIndex<max_row_axes> index;
    std::array<Real, remembered_columns / width> values;
  };

  HWY_INLINE Row(const RowProblem& problem, const RowTask& task, FaultFlag fault, Memory& memory)
      : problem_(problem), task_(task), fault_(fault), memory_(memory) {
    TW_UNROLL
    for (int slot = 0; slot < max_row_operands; ++slot) {
      if (const RowOperand& operand = problem.operands[slot]; operand.dtype != no_type) {
        const int size = info(operand.dtype).size;
        views_[slot] = {nullptr, operand.dtype, operand.column_stride};
        walks_[slot] = {size, !is_short && is_streamed(slot), operand.strides[0] * size, nullptr};
      }
    }
    TW_UNROLL
    for (int sum = 0; sum < max_column_sums; ++sum) {
      if (float* partials = problem.sums[sum].partials; partials != nullptr) {
        sums_[sum] = partials + task.strip * strip_pitch(problem);
        std::fill_n(sums_[sum], strip_pitch(problem), 0.0F);
      }
    }
  }

  // Takes the task's rows in turn. Most are one step from the last, which spares the divisions.
  HWY_INLINE void move_to(int row) {
    passes_ = 0;
    if (HWY_UNLIKELY(row == task_.first_row ||
                     ++memory_.index.along[0] == problem_.sizes[0].value)) {
      memory_.index = {problem_, static_cast<uint32_t>(row), problem_.axes};
      TW_UNROLL
      for (int slot = 0; slot < max_row_operands; ++slot) {
        walks_[slot].next = static_cast<std::byte*>(problem_.operands[slot].data) +
                            (has(slot) ? offset(slot) * walks_[slot].size : 0);
      }
    }
    TW_UNROLL
    for (int slot = 0; slot < max_row_operands; ++slot) {
      Walk& walk = walks_[slot];
      views_[slot].data = walk.next;
      views_[slot].is_streamed =
          walk.is_streamed && reinterpret_cast<intptr_t>(walk.next) % cache_line == 0;
      walk.next += walk.step;
    }
  }

  [[nodiscard]] HWY_INLINE bool has(int slot) const { return views_[slot].dtype != no_type; }
  [[nodiscard]] HWY_INLINE int variant() const { return problem_.variant; }
  [[nodiscard]] HWY_INLINE int columns() const { return problem_.columns; }

  static HWY_INLINE Real column_numbers() {
    Real numbers;
    for (int index = 0; index < vectors; ++index) {
      numbers.parts[index] = hn::Iota(Tag<float>(), index * lanes);
    }
    return numbers;
  }

  [[nodiscard]] HWY_INLINE Real load(int slot, Columns at) const {
    if constexpr (has_one_type) {
      return Runs::load(views_[slot], at);
    } else {
      return views_[slot].load(at);
    }
  }

  HWY_INLINE void store(int slot, Columns at, const Real& value) const {
    if constexpr (has_one_type) {
      Runs::store(views_[slot], at, value);
    } else {
      views_[slot].store(at, value);
    }
  }

  [[nodiscard]] HWY_INLINE float number(int slot, int column = 0) const {
    return views_[slot].element(column);
  }

  [[nodiscard]] HWY_INLINE int64_t integer(int slot) const {
    const View& view = views_[slot];
    return view.dtype == DType::i64 ? *reinterpret_cast<const int64_t*>(view.data)
                                    : *reinterpret_cast<const int32_t*>(view.data);
  }

  HWY_INLINE void set(int slot, float value) const {
    if (has(slot)) {
      views_[slot].set_element(value);
    }
  }

  [[nodiscard]] HWY_INLINE int64_t offset(int slot) const {
    return memory_.index.offset_in(problem_.operands[slot], problem_.axes);
  }

  HWY_INLINE bool seek(int slot, int64_t place) {
    const RowOperand& operand = problem_.operands[slot];
    const bool is_there = place >= 0 && place < operand.places;
    views_[slot].data += is_there ? place * operand.place_stride * info(operand.dtype).size : 0;
    return is_there;
  }

  HWY_INLINE void raise(Fault fault, int slot) const {
    fault_.raise(fault, static_cast<int>(offset(slot)));
  }

  template <class Step>
  HWY_INLINE void each(int begin, int end, Step&& step) const {
    int column = begin;
    // Whole runs then need no masks. In the general instance, a second copy would compile slowly.
    for (; has_one_type && column <= end - width; column += width) {
      step(Columns{column, width});
    }
    for (; column < end; column += width) {
      step(Columns{column, smaller(has_one_type ? width - 1 : width, end - column)});
    }
  }

  template <class Step>
  HWY_INLINE void each(Step&& step) const {
    if constexpr (is_short) {
      return each(0, columns(), step);
    }
    std::array<Ahead, Op::kept> ahead;
    TW_UNROLL
    for (int slot = 0; slot < Op::kept; ++slot) {
      ahead[slot] = ahead_of(slot);
    }
    ++passes_;
    each(task_.first_column, task_.end_column, [&](Columns at) TW_STEP {
      TW_UNROLL
      for (int slot = 0; slot < Op::kept; ++slot) {
        ahead[slot].step();
      }
      step(at);
    });
  }

  template <class Step>
  [[nodiscard]] HWY_INLINE auto sum(Step&& step) const {
    if constexpr (same_type<decltype(step(Columns{})), Real>) {
      return reduce<Adding>([&](Columns at) TW_STEP { return several(step(at)); }).parts[0];
    } else {
      return reduce<Adding>(step);
    }
  }

  template <class Step>
  [[nodiscard]] HWY_INLINE float largest(Step&& step) const {
    return reduce<Largest>([&](Columns at) TW_STEP { return several(step(at)); }).parts[0];
  }

  [[nodiscard]] HWY_INLINE Real remember(Columns at, const Real& value) const {
    if (at.first < remembered_columns) {
      memory_.values[at.first / width] = value;
    }
    return value;
  }

  template <class Step>
  [[nodiscard]] HWY_INLINE Real recall(Columns at, Step&& step) const {
    return at.first < remembered_columns ? memory_.values[at.first / width] : step(at);
  }

  HWY_INLINE void add_to(int sum, Columns at, const Real& value) const {
    if (sums_[sum] != nullptr) {
      TW_UNROLL
      for (int index = 0; index < vectors; ++index) {
        if (index * lanes < at.count) {
          float* totals = sums_[sum] + at.first + index * lanes;
          const Floats total = Floats(hn::LoadU(Tag<float>(), totals)) + value.parts[index];
          hn::StoreU(total.vector, Tag<float>(), totals);
        }
      }
    }
  }

  static HWY_INLINE void unzip(Floats& first, Floats& second) {
    const Floats even = hn::ConcatEven(Tag<float>(), second.vector, first.vector);
    second = hn::ConcatOdd(Tag<float>(), second.vector, first.vector);
    first = even;
  }

  static HWY_INLINE void zip(Floats& first, Floats& second) {
    std::array<float, 2 * lanes> both;
    hn::StoreInterleaved2(first.vector, second.vector, Tag<float>(), both.data());
    first = hn::LoadU(Tag<float>(), both.data());
    second = hn::LoadU(Tag<float>(), both.data() + lanes);
  }

 private:
  // An operand on its way through the rows.
  struct Walk {
    int size = 0;  // of an element
    bool is_streamed = false;
    int64_t step = 0;
    std::byte* next = nullptr;
  };

  struct Adding {
    static constexpr float start = 0;
    static HWY_INLINE Floats combine(Floats a, Floats b) { return a + b; }
    static HWY_INLINE Floats across(Floats a) { return hn::SumOfLanes(Tag<float>(), a.vector); }
  };

  struct Largest {
    static constexpr float start = -INFINITY;
    static HWY_INLINE Floats combine(Floats a, Floats b) { return hn::Max(a.vector, b.vector); }
    static HWY_INLINE Floats across(Floats a) { return hn::MaxOfLanes(Tag<float>(), a.vector); }
  };

  // An output that no cache would keep is not read in first, which saves a third of a norm's
  // traffic. One that replaces an input is there already.
  [[nodiscard]] HWY_INLINE bool is_streamed(int slot) const {
    constexpr int64_t large_bytes = 16 << 20;
    const RowOperand& operand = problem_.operands[slot];
    bool is_new = lanes >= 8 && slot >= Op::kept && operand.places == 0;
    for (int input = 0; input < larger(Op::kept, 1); ++input) {
      is_new = is_new && operand.data != problem_.operands[input].data;
    }
    return is_new && int64_t{problem_.rows} * columns() >= large_bytes / info(operand.dtype).size;
  }

  // Where an operand will soon be read.
  struct Ahead {
    intptr_t next = 0;
    int bytes = 0;  // in a step

    HWY_INLINE void step() {
      TW_UNROLL
      for (int line = 0; line < width * 4; line += cache_line) {
        if (line >= bytes) {
          break;
        }
        prefetch_line(reinterpret_cast<const void*>(next + line));
      }
      next += bytes;
    }
  };

  // A row that is read once, or is too long to share the cache with the next, fetches its own.
  [[nodiscard]] HWY_INLINE Ahead ahead_of(int slot) const {
    constexpr int lead_bytes = 4096;
    const View& view = views_[slot];
    const int size = view.dtype == DType::f32 ? 4 : 2;
    const auto start = reinterpret_cast<intptr_t>(view.data) + int64_t{task_.first_column} * size;
    if (problem_.is_elementwise || columns() > remembered_columns) {
      return {start + lead_bytes, view.stride == 1 && passes_ == 0 ? width * size : 0};
    }
    const int64_t row_stride = problem_.operands[slot].strides[0];
    const bool is_due = view.stride == 1 && row_stride != 0 && passes_ < 2;
    return {start + (row_stride + passes_ * columns() / 2) * size, is_due ? width * size / 2 : 0};
  }

  template <class How, class Step>
  HWY_INLINE auto reduce(Step&& step) const {
    constexpr int count = parts_in<decltype(step(Columns{}))>;
    // Rounding errors grow with the terms that are added in a row.
    constexpr int chain = 16 * width;
    Run<Floats, count> earlier = How::start;
    Run<Floats, count> totals = How::start;
    each([&](Columns at) TW_STEP {
      const auto values = step(at);
      TW_UNROLL
      for (int index = 0; index < count; ++index) {
        totals.parts[index] = How::combine(totals.parts[index], fold<How>(values.parts[index], at));
        if (same_type<How, Adding> && (at.first & (chain - width)) == chain - width) {
          earlier.parts[index] = earlier.parts[index] + totals.parts[index];
          totals.parts[index] = 0.0F;
        }
      }
    });
    Run<float, count> results;
    TW_UNROLL
    for (int index = 0; index < count; ++index) {
      const Floats all = How::combine(earlier.parts[index], totals.parts[index]);
      results.parts[index] = hn::GetLane(How::across(all).vector);
    }
    return results;
  }

  // Combines a run's vectors into one, without the lanes past the end of the row.
  template <class How>
  static HWY_INLINE Floats fold(Real values, Columns at) {
    if (HWY_UNLIKELY(at.count < width)) {
      TW_UNROLL
      for (int index = 0; index < vectors; ++index) {
        const auto present = hn::FirstN(Tag<float>(), larger(at.count - index * lanes, 0));
        values.parts[index] = choose(present, values.parts[index], How::start);
      }
    }
    Floats total = values.parts[0];
    TW_UNROLL
    for (int index = 1; index < vectors; ++index) {
      total = How::combine(total, values.parts[index]);
    }
    return total;
  }

  const RowProblem& problem_;
  RowTask task_;
  FaultFlag fault_;
  Memory& memory_;
  mutable int passes_ = 0;  // over this row, so far
  Walk walks_[max_row_operands];
  View views_[max_row_operands];
  float* sums_[max_column_sums] = {};
};

template <class Op, class Runs = void>
[[gnu::flatten]] void run_task(const RowProblem& problem, const RowTask& task, FaultFlag fault) {
  const RowSettings settings = problem.settings;
  typename Row<Op, Runs>::Memory memory(problem);
  Row<Op, Runs> row(problem, task, fault, memory);
  for (int ordinal = 0; ordinal < task.rows; ++ordinal) {
    row.move_to(task.first_row + ordinal);
    if constexpr (requires { Op::is_wanted(row); }) {
      if (!Op::is_wanted(row)) {
        continue;
      }
    }
    Op::run(row, settings);
  }
  hwy::FlushStream();
}

// The ops that are worth an instance for `Runs`. Null for the others.
template <class Runs>
RowLoop special_row_loop(RowOp op) {
  switch (op) {
    case RowOp::norm:
      return run_task<rows::Norm, Runs>;
    case RowOp::norm_backward:
      return run_task<rows::NormBackward, Runs>;
    case RowOp::gate:
      return run_task<rows::Gate, Runs>;
    case RowOp::gate_backward:
      return run_task<rows::GateBackward, Runs>;
    case RowOp::softmax:
      return run_task<rows::Softmax, Runs>;
    case RowOp::softmax_backward:
      return run_task<rows::SoftmaxBackward, Runs>;
    case RowOp::cross_entropy:
      return run_task<rows::CrossEntropy, Runs>;
    case RowOp::cross_entropy_backward:
      return run_task<rows::CrossEntropyBackward, Runs>;
    default:
      return nullptr;
  }
}

template <template <class> class Runs>
RowLoop special_row_loop(RowOp op, DType dtype) {
  if (op == RowOp::quantize) {
    return run_task<rows::Quantize, Runs<void>>;
  }
  if (op == RowOp::norm_quantize) {
    return run_task<rows::NormQuantize, Runs<void>>;
  }
  return dtype == DType::bf16  ? special_row_loop<Runs<BF16>>(op)
         : dtype == DType::f32 ? special_row_loop<Runs<float>>(op)
                               : special_row_loop<Runs<F16>>(op);
}

template <class... Ops>
std::span<const RowLoop> row_loops(rows::OpList<Ops...> /*ops*/) {
  static constexpr std::array loops = {run_task<Ops>...};
  return loops;
}

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
