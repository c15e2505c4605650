// The C function for the norm of many gradients, and the one check of its arguments.
#include "common/rows/gradient_norm.h"

#include "api/row_call.h"
#include "tilewright/training.h"

namespace tw::api {
namespace {

// A dense gradient is cut into rows of this length, whatever its shape, and one of what is left.
constexpr int64_t row_length = 16384;

void add_rows(std::vector<RowProblem>& problems, tw_device device, const tw_tensor& view) {
  Operands operands(device);
  RowPart part(operands, RowOp::square_sum, &view, "a gradient");
  if (part.finish()) {
    problems.push_back(part.problem());
  }
}

void add_gradient(std::vector<RowProblem>& problems, const tw_tensor& view) {
  const Tensor gradient(&view, "a gradient");
  gradient.require_float();
  const std::optional<int64_t> length = dense_length(gradient);
  if (!length) {
    return add_rows(problems, view.device, view);
  }
  const std::array whole = {*length / row_length, row_length};
  const int64_t rest = *length % row_length;
  void* tail = static_cast<char*>(view.data) + (*length - rest) * gradient.type().size;
  add_rows(problems, view.device,
           tw_dense_tensor(view.data, view.dtype, view.device, 2, whole.data()));
  add_rows(problems, view.device, tw_dense_tensor(tail, view.dtype, view.device, 1, &rest));
}

RowProblem describe_clip(Operands& operands, const tw_gradient_norm_args& args) {
  using Op = rows::Clip;
  if (args.scale != nullptr && !(args.max_norm > 0)) {
    fail(TW_ERROR_ARGUMENT, "max_norm is {}; expected more than 0", args.max_norm);
  }
  RowProblem clip;
  clip.op = RowOp::clip;
  clip.rows = 1;
  clip.settings.max_norm = static_cast<float>(args.max_norm);
  clip.operands[Op::totals] = {.dtype = DType::f32, .column_stride = 1};
  clip.operands[Op::norm] = add_scalar(operands, args.norm, "norm", Access::write);
  clip.operands[Op::scale] = add_scalar(operands, args.scale, "scale", Access::write);
  return clip;
}

void gradient_norm(const tw_context* context, const tw_gradient_norm_args& args) {
  const Call call = read_context(context, Tensor(args.norm, "norm").device());
  if (args.count < 1) {
    fail(TW_ERROR_ARGUMENT, "count is {}; expected at least 1", args.count);
  }
  Operands outputs(call.device);
  RowProblem clip = describe_clip(outputs, args);
  std::vector<RowProblem> problems;
  for (const tw_tensor* view :
       std::span(&require_pointer(args.gradients, "gradients"), args.count)) {
    Operands(outputs).add(view, "a gradient");  // gradients may overlap each other
    add_gradient(problems, *view);
  }
  for (const RowProblem& problem : problems) {
    if (problem.rows > TW_MAX_ROW_SIZE - clip.columns) {
      fail(TW_ERROR_ARGUMENT, "the gradients have over {} rows in all", TW_MAX_ROW_SIZE);
    }
    clip.columns += problem.rows;
  }
  problems.push_back(clip);
  run_rows(call, problems);
}

}  // namespace
}  // namespace tw::api

tw_status tw_gradient_norm(const tw_context* context, const tw_gradient_norm_args* args) {
  return tw::api::guard(
      [&] { tw::api::gradient_norm(context, tw::api::require_struct(args, "args")); });
}
