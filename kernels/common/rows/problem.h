// The one descriptor of all row ops, and the way in which its rows are dealt out.
//
// An op is a struct in this folder. It numbers its operands, and its `run` does one row through a
// Row, which each back end provides:
//
//   Real                           a Run of neighbouring columns, in f32
//   has(slot), variant(), columns(), column_numbers()   the last counts from 0 across a Real
//   load(slot, at), store(slot, at, value)        at some Columns
//   number(slot), integer(slot), set(slot, value) of an operand that has one element a row
//   offset(slot)                                  of the row in an operand, in elements
//   seek(slot, place)                             moves an operand there; false if it lacks it
//   raise(fault, slot)                            reports the integer of that slot
//   each(step), each(begin, end, step)            calls step(at) across the row, or part of it
//   sum(step), largest(step)                      of what step(at) returns, across the row
//   remember(at, value), recall(at, step)         keeps a value for a later pass, if there is room
//   add_to(sum, at, value)                        adds to a ColumnSum
//
// On a GPU the operands, their types and the variant are constants, so unused branches vanish.
// Slots below the op's `kept` are inputs that the back end fetches ahead of their use. Only the
// last pass may store, and it loads first: an output may be one of the inputs. An op that has
// `is_wanted(row)` leaves out the rows for which that is false.
#pragma once

#include "common/arithmetic.h"
#include "common/fault.h"

namespace tw {

enum class RowOp : int32_t {
  norm,
  norm_backward,
  gate,
  gate_backward,
  softmax,
  softmax_backward,
  rope,
  cross_entropy,
  cross_entropy_backward,
  adamw,
  quantize,
  norm_quantize,
  square_sum,
  clip
};

constexpr int max_row_axes = 7;
constexpr int max_row_operands = 10;
constexpr int max_column_sums = 4;
constexpr int max_row_parts = 3;  // problems of one op that share a launch

// The type of an operand that a call does not have.
constexpr DType no_type = DType{0};

// Strides count elements.
struct RowOperand {
  void* data = nullptr;
  DType dtype = no_type;
  bool is_scalar = false;  // one element a row
  int64_t column_stride = 0;
  int64_t places = 0;  // of a table or a cache, `place_stride` apart
  int64_t place_stride = 0;
  int64_t strides[max_row_axes] = {};
};

// A dense [groups, columns] output. Each group is the sum over an equal run of the rows.
struct ColumnSum {
  void* data = nullptr;
  DType dtype = no_type;
  int32_t groups = 0;
  float* partials = nullptr;  // the back end's: [strips, columns]
};

struct AdamWFactors {
  float learning_rate = 0;
  float weight_decay = 0;
  float decay = 0;
  float mean_gain = 0;
  float beta2 = 0;
  float square_gain = 0;
  float mean_correction = 0;
  float root_correction = 0;
  // What those two follow from, for a step whose number is in memory.
  float step = 0;
  float log_beta1 = 0;
  float log_beta2 = 0;
  // How far rounding may leave a parameter from its master: relative, and absolute.
  float rounding = 0;
  float least_rounding = 0;
};

// The values are those of tw_scale_rounding.
enum class ScaleRounding : uint8_t { nearest, power_of_two, ocp };

// The choices that a GPU's quantiser is compiled for.
struct QuantizerForm {
  static constexpr int largest_group = 1024;

  int32_t group = 0;  // columns that share a scale; 0 for a whole row
  ScaleRounding rounding = ScaleRounding::nearest;
  bool clamps = false;      // the limits are narrower than the type's
  bool is_inverse = false;  // the tensor's scale is given as its reciprocal
};

struct Quantizing {
  QuantizerForm form;
  float limit = 0;  // the highest element
  float lowest = 0;
  float least_peak = 0;
};

// Each op reads those that it names.
struct RowSettings {
  float epsilon = 0;
  float weight_offset = 0;
  float cosine_factor = 1;
  float sine_factor = 1;
  float max_norm = 0;
  int32_t pairs = 0;
  int64_t ignore_index = 0;
  AdamWFactors adamw = {};
  Quantizing quantizing = {};
};

// There is something to write, but it may be only column sums or scalars: rows or columns may be 0.
// Integers have not been looked at.
struct RowProblem {
  RowOp op = RowOp::norm;
  int32_t variant = 0;
  int32_t rows = 0;
  int32_t columns = 0;
  int32_t groups = 0;  // the most that a column sum has; 0 if there is no such sum
  bool is_elementwise = false;
  RowSettings settings;
  int32_t axes = 1;
  Divisor sizes[max_row_axes] = {};  // rows count along the first axis fastest
  RowOperand operands[max_row_operands];
  ColumnSum sums[max_column_sums];
};

// Where a row lies along each axis.
template <int most_axes>
struct RowIndex {
  uint32_t along[most_axes] = {};

  TW_INLINE RowIndex(const RowProblem& problem, uint32_t row, int axes = most_axes) {
#pragma unroll
    for (int axis = 0; axis < axes - 1; ++axis) {
      along[axis] = problem.sizes[axis].remainder(row);
      row = problem.sizes[axis].quotient(row);
    }
    along[axes - 1] = row;
  }

  [[nodiscard]] TW_INLINE int64_t offset_in(const RowOperand& operand, int axes = most_axes) const {
    int64_t offset = 0;
#pragma unroll
    for (int axis = 0; axis < smaller(axes, most_axes); ++axis) {
      offset += along[axis] * operand.strides[axis];
    }
    return offset;
  }
};

// The columns that one Real holds. Those that a GPU gives an op are all there.
struct Columns {
  int32_t first = 0;
  int32_t count = 0;
  int32_t step = 0;  // how many a thread has had before these
};

// A strip of rows within one group, or a tile of its columns if the op is elementwise.
struct RowTask {
  uint32_t strip;
  int32_t first_row;
  int32_t rows;
  int32_t first_column;
  int32_t end_column;
};

struct RowTasks {
  int32_t group_rows;
  int32_t strip_rows;
  int32_t tile_columns;
  Divisor group_strips;
  Divisor tiles;
  uint32_t strips;
  uint32_t count;

  static TW_INLINE RowTasks of(const RowProblem& problem, int64_t strip_rows,
                               int64_t tile_columns) {
    const int32_t groups = larger(problem.groups, 1);
    const int32_t group_rows = problem.rows / groups;
    const int64_t group_strips = divide_up(group_rows, strip_rows);
    const bool is_tiled = problem.is_elementwise && tile_columns < problem.columns;
    const int64_t tiles = is_tiled ? divide_up(problem.columns, tile_columns) : 1;
    return {group_rows,
            static_cast<int32_t>(strip_rows),
            is_tiled ? static_cast<int32_t>(tile_columns) : problem.columns,
            Divisor::of(larger<int64_t>(group_strips, 1)),
            Divisor::of(tiles),
            static_cast<uint32_t>(groups * group_strips),
            static_cast<uint32_t>(groups * group_strips * tiles)};
  }

  [[nodiscard]] TW_INLINE RowTask task(uint32_t index, int32_t columns) const {
    const uint32_t strip = tiles.quotient(index);
    const auto column = static_cast<int32_t>(tiles.remainder(index) * tile_columns);
    const auto row = static_cast<int32_t>(group_strips.remainder(strip) * strip_rows);
    return {strip, static_cast<int32_t>(group_strips.quotient(strip) * group_rows + row),
            smaller(strip_rows, group_rows - row), column,
            column + smaller(tile_columns, columns - column)};
  }
};

}  // namespace tw
