#include "api/row_call.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "core/device.h"
#include "tilewright/rows.h"

namespace tw::api {
namespace {

// Of a shape's axes but the last. It is a double because an empty tensor's may wrap an integer.
double count_rows(Shape shape) {
  return std::accumulate(shape.begin(), shape.end() - 1, 1.0, [](double rows, int64_t size) {
    return rows * static_cast<double>(size);
  });
}

bool is_dense(const Tensor& tensor) {
  int64_t expected = 1;
  for (int axis = 0; axis < tensor.rank() && !tensor.is_empty(); ++axis) {
    if (tensor.size_from_end(axis) > 1 && tensor.stride_from_end(axis) != expected) {
      return false;
    }
    expected *= tensor.size_from_end(axis);
  }
  return true;
}

// Whether `part` has the last size and the first few of `whole`, and 1 for the others.
bool is_grouping(const Tensor& part, const Tensor& whole) {
  int axis = 1;
  while (axis < whole.rank() && part.size_from_end(axis) == 1) {
    ++axis;
  }
  while (axis < whole.rank() && part.size_from_end(axis) == whole.size_from_end(axis)) {
    ++axis;
  }
  return axis == whole.rank() && part.size_from_end(0) == whole.size_from_end(0);
}

// Puts the axes in the order of the first operand's memory, unless sums go by groups of rows, and
// joins those that step through every operand as one would.
void merge_axes(RowProblem& problem, const Tensor& first) {
  std::array<int, max_row_axes> order = {};
  auto end = order.begin();
  for (int axis = 0; axis < first.rank() - 1 && problem.rows > 0; ++axis) {
    if (first.size_from_end(axis + 1) > 1) {
      *end++ = axis;
    }
  }
  if (problem.groups <= 1) {
    std::ranges::stable_sort(order.begin(), end, {},
                             [&](int axis) { return std::abs(first.stride_from_end(axis + 1)); });
  }
  const RowProblem given = problem;
  int count = 0;
  int64_t size = 1;
  for (const int axis : std::span(order.begin(), end)) {
    bool continues = count > 0;
    for (int slot = 0; slot < max_row_operands && continues; ++slot) {
      continues =
          given.operands[slot].strides[axis] == problem.operands[slot].strides[count - 1] * size;
    }
    for (int slot = 0; slot < max_row_operands && !continues; ++slot) {
      problem.operands[slot].strides[count] = given.operands[slot].strides[axis];
    }
    count += continues ? 0 : 1;
    size = (continues ? size : 1) * first.size_from_end(axis + 1);
    problem.sizes[count - 1] = Divisor::of(size);
  }
  problem.axes = std::max(count, 1);
}

// A gate's rows that follow each other in every operand are one long row.
void join_rows(RowProblem& problem) {
  const int64_t joined = problem.sizes[0].value;
  const auto follows = [&](const RowOperand& operand) {
    return operand.dtype == no_type ||
           operand.strides[0] == problem.columns * operand.column_stride;
  };
  if (joined > 1 && joined * problem.columns <= TW_MAX_ROW_SIZE &&
      std::ranges::all_of(problem.operands, follows)) {
    problem.rows = static_cast<int32_t>(problem.rows / joined);
    problem.columns = static_cast<int32_t>(problem.columns * joined);
    problem.sizes[0] = Divisor::of(1);
    for (RowOperand& operand : problem.operands) {
      operand.strides[0] = 0;
    }
  }
}

}  // namespace

RowPart::RowPart(Operands& operands, RowOp op, const tw_tensor* first, const char* name)
    : operands_(operands), first_(operands.add(first, name)) {
  first_.require_float();
  if (first_.rank() == 0) {
    fail(TW_ERROR_ARGUMENT, "{} is a scalar; expected at least one axis", name);
  }
  const double rows = count_rows(first_.shape());
  if (rows > TW_MAX_ROW_SIZE || first_.size_from_end(0) > TW_MAX_ROW_SIZE) {
    fail(TW_ERROR_ARGUMENT, "{} has shape {}; expected at most {} rows and columns", name,
         shape_text(first_.shape()), TW_MAX_ROW_SIZE);
  }
  problem_.op = op;
  problem_.rows = static_cast<int32_t>(rows);
  problem_.columns = static_cast<int32_t>(first_.size_from_end(0));
  problem_.is_elementwise = info(op).is_elementwise;
  bind(0, first_);
}

Tensor RowPart::add(const tw_tensor* view, const char* name, Shape shape, Access access,
                    const Tensor* replaced) {
  const Tensor tensor(view, name);
  tensor.require_float();
  tensor.require_shape(shape);
  writes_ = writes_ || (access == Access::write && !tensor.is_empty());
  return operands_.add(view, name, access, replaced);
}

Tensor RowPart::read(int slot, const tw_tensor* view, const char* name) {
  const Tensor tensor = add(view, name, first_.shape(), Access::read);
  bind(slot, tensor);
  return tensor;
}

void RowPart::write(int slot, const tw_tensor* view, const char* name, const Tensor* replaced) {
  bind(slot, add(view, name, first_.shape(), Access::write, replaced));
}

void RowPart::add_scalars(int slot, const tw_tensor* view, const char* name, Access access) {
  bind_scalar(slot, add(view, name, row_shape(), access));
}

void RowPart::read_vector(int slot, const tw_tensor* view, const char* name) {
  if (view != nullptr) {
    bind(slot, add(view, name, first_.shape().last(1), Access::read));
  }
}

void RowPart::read_broadcast(int slot, const tw_tensor* view, const char* name) {
  if (view != nullptr) {
    const Tensor tensor = operands_.add(view, name);
    tensor.require_float();
    tensor.require_broadcasts_to(first_.shape(), "x's");
    bind(slot, tensor);
  }
}

void RowPart::add_column(int slot, const tw_tensor* view, const char* name, Access access) {
  if (view != nullptr) {
    std::vector shape(first_.shape().begin(), first_.shape().end());
    shape.back() = 1;
    bind(slot, add(view, name, shape, access));
    problem_.operands[slot].is_scalar = true;
  }
}

void RowPart::write_sums(int sum, const tw_tensor* view, const char* name, const tw_tensor* input,
                         const char* input_name) {
  if (view == nullptr) {
    return;
  }
  if (input == nullptr) {
    fail(TW_ERROR_ARGUMENT, "{} is given without {}; expected both", name, input_name);
  }
  const Tensor source(input, input_name);
  source.require_broadcasts_to(first_.shape(), "x's");
  const Tensor tensor = add(view, name, source.shape(), Access::write);
  if (tensor.rank() == 0 || !is_grouping(tensor, first_)) {
    fail(TW_ERROR_ARGUMENT,
         "{} has shape {}; for its gradient, expected x's shape, {}, with 1 for none or more of "
         "the axes just before the last",
         input_name, shape_text(tensor.shape()), shape_text(first_.shape()));
  }
  if (!is_dense(tensor)) {
    fail(TW_ERROR_ARGUMENT, "{} has shape {} and strides {}; expected it to be contiguous", name,
         shape_text(tensor.shape()), shape_text(tensor.strides()));
  }
  const auto groups = static_cast<int32_t>(tensor.is_empty() ? 0 : count_rows(tensor.shape()));
  problem_.sums[sum] = {tensor.data(), tensor.dtype(), groups};
  problem_.groups = std::max(problem_.groups, groups);
}

void RowPart::bind(int slot, const Tensor& tensor) {
  RowOperand& operand = problem_.operands[slot];
  operand = {
      .data = tensor.data(), .dtype = tensor.dtype(), .column_stride = tensor.stride_from_end(0)};
  for (int axis = 1; axis < tensor.rank(); ++axis) {
    operand.strides[axis - 1] = tensor.stride_from_end(axis);
  }
}

void RowPart::bind_scalar(int slot, const Tensor& tensor) {
  RowOperand& operand = problem_.operands[slot];
  operand = {.data = tensor.data(), .dtype = tensor.dtype(), .is_scalar = true};
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    operand.strides[axis] = tensor.stride_from_end(axis);
  }
}

void RowPart::bind_integers(int slot, const Tensor& tensor) {
  require_integers(tensor);
  tensor.require_broadcasts_to(row_shape(), "the heads and tokens");
  bind_scalar(slot, tensor);
}

void RowPart::bind_places(int slot, const Tensor& tensor) {
  bind(slot, tensor);
  RowOperand& operand = problem_.operands[slot];
  operand.places = tensor.size_from_end(1);
  operand.place_stride = std::exchange(operand.strides[0], 0);
}

bool RowPart::finish() {
  merge_axes(problem_, first_);
  if (problem_.op == RowOp::gate || problem_.op == RowOp::gate_backward) {
    join_rows(problem_);
  }
  return writes_ || !first_.is_empty();
}

RowCall::RowCall(const tw_context* context, const tw_tensor* first, const char* name)
    : call_(read_context(context, Tensor(first, name).device())), operands_(call_.device) {}

RowPart& RowCall::add(RowOp op, const tw_tensor* first, const char* name) {
  return parts_.at(count_++).emplace(operands_, op, first, name);
}

void RowCall::run() {
  std::vector<RowProblem> problems;
  problems.reserve(count_);
  for (std::optional<RowPart>& part : parts_) {
    if (part && part->finish()) {
      problems.push_back(part->problem());
    }
  }
  run_rows(call_, problems);
}

void run_rows(const Call& call, std::span<const RowProblem> problems) {
  Backend& backend = backend_for(call.device);
  if (problems.empty()) {
    set_last_kernel("none");
    return;
  }
  const char* kernel = backend.rows(call.context, problems);
  set_last_kernel(kernel);
  if (is_logging()) {
    const RowProblem& first = problems[0];
    fmt::print(stderr, "tilewright: {} device={} dtype={} rows={} columns={} -> {}\n",
               info(first.op).name, device_name(call.device), info(first.operands[0].dtype).name,
               first.rows, first.columns, kernel);
  }
}

std::optional<int64_t> dense_length(const Tensor& tensor) {
  if (tensor.is_empty()) {
    return 0;
  }
  std::array<std::pair<int64_t, int64_t>, TW_MAX_RANK> axes;
  for (int axis = 0; axis < TW_MAX_RANK; ++axis) {
    axes.at(axis) = {tensor.stride_from_end(axis), tensor.size_from_end(axis)};
  }
  std::ranges::sort(axes);
  int64_t length = 1;
  for (const auto& [stride, size] : axes) {
    if (size > 1 && stride != length) {
      return std::nullopt;
    }
    length *= size;
  }
  return length;
}

RowOperand add_scalar(Operands& operands, const tw_tensor* view, const char* name, Access access) {
  if (view == nullptr) {
    return {};
  }
  const Tensor tensor = operands.add(view, name, DType::f32, {}, access);
  return {.data = tensor.data(), .dtype = DType::f32, .is_scalar = true};
}

void require_integers(const Tensor& tensor) {
  if (tensor.dtype() != DType::i32 && tensor.dtype() != DType::i64) {
    fail(TW_ERROR_TYPE, "{} has type {}; expected i32 or i64", tensor.name(), tensor.type().name);
  }
}

float check_epsilon(double epsilon) {
  if (!std::isfinite(epsilon) || epsilon < 0) {
    fail(TW_ERROR_ARGUMENT, "epsilon is {}; expected a finite number of at least 0", epsilon);
  }
  return static_cast<float>(epsilon);
}

}  // namespace tw::api
