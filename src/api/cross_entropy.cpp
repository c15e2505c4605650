// Cross-entropy's C functions, alone and after a projection.
#include "common/rows/cross_entropy.h"

#include "api/row_call.h"
#include "tilewright/training.h"

namespace tw::api {
namespace {

RowPart& start(RowCall& call, RowOp op, const tw_cross_entropy_args& args) {
  RowPart& part = call.add(op, args.logits, "logits");
  const Tensor targets = call.operands().add(args.targets, "targets");
  targets.require_shape(part.row_shape());
  part.bind_integers(rows::CrossEntropy::targets, targets);
  part.problem().settings.ignore_index = args.ignore_index;
  return part;
}

void forward(const tw_context* context, const tw_cross_entropy_args& args) {
  using Op = rows::CrossEntropy;
  RowCall call(context, args.logits, "logits");
  RowPart& part = start(call, RowOp::cross_entropy, args);
  part.add_scalars(Op::losses, args.losses, "losses", Access::write);
  if (args.lse != nullptr) {
    part.add_scalars(Op::lse, args.lse, "lse", Access::write);
  }
  call.run();
}

void backward(const tw_context* context, const tw_cross_entropy_args& args, int lift_bits = 0) {
  using Op = rows::CrossEntropyBackward;
  RowCall call(context, args.logits, "logits");
  RowPart& part = start(call, RowOp::cross_entropy_backward, args);
  part.problem().variant = lift_bits;
  part.add_scalars(Op::lse, args.lse, "lse", Access::read);
  if (args.d_losses != nullptr) {
    part.add_scalars(Op::d_losses, args.d_losses, "d_losses", Access::read);
  }
  part.write(Op::d_logits, args.d_logits, "d_logits", &part.first());
  call.run();
}

// Everything is checked before the first chunk, so that a refused call writes nothing.
void check(const tw_context* context, const tw_linear_cross_entropy_args& args) {
  Operands operands(read_context(context, Tensor(args.x, "x").device()).device);
  const Tensor x = operands.add(args.x, "x");
  x.require_float();
  if (x.rank() != 2) {
    fail(TW_ERROR_ARGUMENT, "x has shape {}; expected a matrix", shape_text(x.shape()));
  }
  const Shape tokens = x.shape().first(1);
  const int64_t classes = Tensor(args.weight, "weight").size_from_end(1);
  const std::array weight_shape = {classes, x.shape()[1]};
  const int64_t chunk = std::max<int64_t>(Tensor(args.logits, "logits").size_from_end(1), 1);
  operands.add(args.weight, "weight", x.dtype(), weight_shape);
  const Tensor targets = operands.add(args.targets, "targets");
  targets.require_shape(tokens);
  require_integers(targets);
  operands.add(args.logits, "logits", x.dtype(), std::array{chunk, classes}, Access::write);
  operands.add(args.lse, "lse", DType::f32, tokens, Access::write);
  const auto add_floats = [&](const tw_tensor* view, const char* name, Shape shape) {
    const Tensor tensor = operands.add(view, name, Access::write);
    tensor.require_float();
    tensor.require_shape(shape);
  };
  add_floats(args.losses, "losses", tokens);
  if (args.d_x != nullptr) {
    add_floats(args.d_x, "d_x", x.shape());
  }
  if (args.d_weight != nullptr) {
    operands.add(args.d_weight, "d_weight", DType::f32, weight_shape, Access::write);
  }
}

tw_tensor rows_of(const tw_tensor* whole, int64_t first, int64_t count) {
  tw_tensor part = *whole;
  part.shape[0] = count;
  part.data =
      static_cast<char*>(part.data) + first * part.strides[0] * info(DType{part.dtype}).size;
  return part;
}

tw_tensor transposed(tw_tensor matrix) {
  std::swap(matrix.shape[0], matrix.shape[1]);
  std::swap(matrix.strides[0], matrix.strides[1]);
  return matrix;
}

void multiply(const tw_context* context, const tw_tensor& a, const tw_tensor& b,
              const tw_tensor& out, double alpha = 1, bool adds = false) {
  tw_matmul_args args = tw_default_matmul_args(&a, &b, &out);
  args.alpha = alpha;
  args.c = &out;
  args.beta = adds ? 1 : 0;
  if (const tw_status status = tw_matmul(context, &args); status != TW_OK) {
    throw Error(status, tw_last_error());
  }
}

void run_chunk(const tw_context* context, const tw_linear_cross_entropy_args& args, int64_t first,
               int64_t count) {
  const tw_tensor x = rows_of(args.x, first, count);
  const tw_tensor logits = rows_of(args.logits, 0, count);
  const tw_tensor targets = rows_of(args.targets, first, count);
  const tw_tensor losses = rows_of(args.losses, first, count);
  const tw_tensor lse = rows_of(args.lse, first, count);
  const tw_cross_entropy_args loss = {sizeof(loss), &logits, &targets, args.ignore_index,
                                      &losses,      &lse,    nullptr,  &logits};
  multiply(context, x, transposed(*args.weight), logits);
  forward(context, loss);
  // In f16, most probabilities of a large vocabulary would be subnormal.
  const int lift_bits = logits.dtype == TW_F16 ? 15 : 0;
  const double alpha = 1.0 / (1 << lift_bits);
  if (args.d_x != nullptr || args.d_weight != nullptr) {
    backward(context, loss, lift_bits);
  }
  if (args.d_x != nullptr) {
    multiply(context, logits, *args.weight, rows_of(args.d_x, first, count), alpha);
  }
  if (args.d_weight != nullptr) {
    multiply(context, transposed(logits), x, *args.d_weight, alpha, first > 0);
  }
}

void linear_cross_entropy(const tw_context* context, const tw_linear_cross_entropy_args& args) {
  check(context, args);
  const int64_t tokens = args.x->shape[0];
  const int64_t chunk = args.logits->shape[0];
  // With no tokens, one empty chunk clears d_weight.
  for (int64_t first = 0; first == 0 || first < tokens; first += chunk) {
    run_chunk(context, args, first, std::min(chunk, tokens - first));
  }
}

}  // namespace
}  // namespace tw::api

using tw::api::guard;
using tw::api::require_struct;

tw_status tw_cross_entropy(const tw_context* context, const tw_cross_entropy_args* args) {
  return guard([&] { tw::api::forward(context, require_struct(args, "args")); });
}

tw_status tw_cross_entropy_backward(const tw_context* context, const tw_cross_entropy_args* args) {
  return guard([&] { tw::api::backward(context, require_struct(args, "args")); });
}

tw_status tw_linear_cross_entropy(const tw_context* context,
                                  const tw_linear_cross_entropy_args* args) {
  return guard([&] { tw::api::linear_cross_entropy(context, require_struct(args, "args")); });
}
