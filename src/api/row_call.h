// Checks the tensors of a row op, and builds its descriptor from them.
#pragma once

#include "api/boundary.h"
#include "api/operands.h"
#include "core/rows.h"

namespace tw::api {

// One problem. Its first operand, in slot 0, sets the shape.
class RowPart {
 public:
  RowPart(Operands& operands, RowOp op, const tw_tensor* first, const char* name);

  [[nodiscard]] const Tensor& first() const { return first_; }
  [[nodiscard]] Shape row_shape() const { return first_.shape().first(first_.rank() - 1); }
  [[nodiscard]] RowProblem& problem() { return problem_; }

  // Each of these takes a float tensor.
  Tensor read(int slot, const tw_tensor* view, const char* name);
  void write(int slot, const tw_tensor* view, const char* name, const Tensor* replaced = nullptr);
  void add_scalars(int slot, const tw_tensor* view, const char* name, Access access);  // one a row
  // These do nothing with a null one.
  void read_vector(int slot, const tw_tensor* view, const char* name);
  void read_broadcast(int slot, const tw_tensor* view, const char* name);
  void add_column(int slot, const tw_tensor* view, const char* name, Access access);
  // The gradient of `input`, which is broadcast to the rows.
  void write_sums(int sum, const tw_tensor* view, const char* name, const tw_tensor* input,
                  const char* input_name);

  // These take a tensor that is checked already. Its axes are, or broadcast to, the first one's.
  void bind(int slot, const Tensor& tensor);
  // One integer a row, or fewer that broadcast to that.
  void bind_integers(int slot, const Tensor& tensor);
  // The axis before the last is not the rows', but is indexed by an integer.
  void bind_places(int slot, const Tensor& tensor);

  // Whether there is anything to write. Call it last: it merges the axes.
  bool finish();

 private:
  Tensor add(const tw_tensor* view, const char* name, Shape shape, Access access,
             const Tensor* replaced = nullptr);
  void bind_scalar(int slot, const Tensor& tensor);

  Operands& operands_;
  Tensor first_;
  RowProblem problem_;
  bool writes_ = false;
};

// The frame of a C function: where it runs, and all of its tensors.
class RowCall {
 public:
  RowCall(const tw_context* context, const tw_tensor* first, const char* name);

  [[nodiscard]] Operands& operands() { return operands_; }

  // Adds a problem. All of a call's have one op.
  RowPart& add(RowOp op, const tw_tensor* first, const char* name);

  void run();

 private:
  Call call_;
  Operands operands_;
  std::array<std::optional<RowPart>, max_row_parts> parts_;
  size_t count_ = 0;
};

// Hands finished problems, if there are any, to their back end.
void run_rows(const Call& call, std::span<const RowProblem> problems);

// How many elements a tensor has, if in some order of its axes they lie side by side.
std::optional<int64_t> dense_length(const Tensor& tensor);

// Checks an f32 scalar, which may be null, and returns it as an operand.
RowOperand add_scalar(Operands& operands, const tw_tensor* view, const char* name,
                      Access access = Access::read);

void require_integers(const Tensor& tensor);

// Fails unless it is finite and not negative.
float check_epsilon(double epsilon);

}  // namespace tw::api
