// Attention's C functions.
#include "tilewright/attention.h"

#include <cmath>

#include "api/attention_check.h"
#include "api/boundary.h"
#include "core/device.h"
#include "tilewright/matmul.h"

namespace tw::api {
namespace {

bool has_queries(const Attention& problem) {
  return problem.batch > 0 && problem.heads > 0 && problem.queries > 0;
}

void note_kernel(const char* op, const Attention& problem, tw_device device, const char* kernel) {
  set_last_kernel(kernel);
  if (is_logging()) {
    fmt::print(stderr,
               "tilewright: {} device={} dtype={} batch={} heads={} key_heads={} queries={} "
               "keys={} head_size={} value_size={} -> {}\n",
               op, device_name(device), info(problem.q.dtype).name, problem.batch, problem.heads,
               problem.key_heads, problem.queries, problem.keys, problem.head_size,
               problem.value_size, kernel);
  }
}

void forward(const tw_context* context, const tw_attention_args& args) {
  const Call call = read_context(context, Tensor(args.q, "q").device());
  Operands operands(call.device);
  const Attention problem = check_attention(args, Access::write, operands);
  Backend& backend = backend_for(call.device);
  if (!has_queries(problem)) {
    set_last_kernel("none");
    return;
  }
  note_kernel("attention", problem, call.device, backend.attention(call.context, problem));
}

void require_differentiable(const tw_attention_args& args) {
  if (args.lse == nullptr) {
    fail(TW_ERROR_ARGUMENT, "lse is null; expected the one that the forward pass wrote");
  }
  const auto refuse = [](bool is_used, const char* option) {
    if (is_used) {
      fail(TW_ERROR_ARGUMENT, "attention with {} has no backward pass", option);
    }
  };
  refuse(args.page_table != nullptr, "a page_table");
  refuse(args.new_k != nullptr, "new_k and new_v");
  refuse(args.precision == TW_PRECISION_8BIT, "8-bit precision");
}

// A sum of no products is zero, so matmul clears a view of any strides on any device.
void clear(const tw_context* context, const tw_tensor& out) {
  tw_tensor a = out;
  a.shape[3] = 0;
  tw_tensor b = out;
  b.shape[2] = 0;
  const tw_matmul_args args = tw_default_matmul_args(&a, &b, &out);
  if (const tw_status status = tw_matmul(context, &args); status != TW_OK) {
    throw Error(status, tw_last_error());
  }
}

void backward(const tw_context* context, const tw_attention_backward_args& args) {
  const tw_attention_args& ran = require_struct(args.forward, "forward");
  require_differentiable(ran);
  const Call call = read_context(context, Tensor(ran.q, "q").device());
  Operands operands(call.device);
  const auto gradient = [&](const tw_tensor* view, const char* name, const tw_tensor& of,
                            Access access) {
    const Shape shape(of.shape, static_cast<size_t>(of.rank));
    return as_matrix(operands.add(view, name, DType{of.dtype}, shape, access), of.rank);
  };
  const AttentionBackward problem = {
      .forward = check_attention(ran, Access::read, operands),
      .d_out = gradient(args.d_out, "d_out", *ran.out, Access::read),
      .d_lse =
          args.d_lse == nullptr ? Matrix{} : gradient(args.d_lse, "d_lse", *ran.lse, Access::read),
      .d_q = gradient(args.d_q, "d_q", *ran.q, Access::write),
      .d_k = gradient(args.d_k, "d_k", *ran.k, Access::write),
      .d_v = gradient(args.d_v, "d_v", *ran.v, Access::write)};
  if (!has_queries(problem.forward) || problem.forward.keys == 0) {
    for (const tw_tensor* output : {args.d_q, args.d_k, args.d_v}) {
      clear(context, *output);
    }
    return;
  }
  note_kernel("attention_backward", problem.forward, call.device,
              backend_for(call.device).attention_backward(call.context, problem));
}

AttentionMerge check_merge(const tw_attention_merge_args& args, Operands operands) {
  const Tensor out_a = operands.add(args.out_a, "out_a");
  require_heads(out_a);
  const Shape shape = out_a.shape();
  if (shape[0] * shape[1] > TW_MAX_ATTENTION_SIZE) {
    fail(TW_ERROR_ARGUMENT, "out_a has shape {}; expected at most {} heads in all",
         shape_text(shape), TW_MAX_ATTENTION_SIZE);
  }
  const auto like_out_a = [&](const tw_tensor* view, const char* name, Access access) {
    const Tensor tensor(view, name);
    tensor.require_float();
    return as_matrix(operands.add(view, name, tensor.dtype(), shape, access, &out_a));
  };
  const Tensor lse_a = operands.add(args.lse_a, "lse_a", DType::f32, shape.first(3));
  const auto like_lse_a = [&](const tw_tensor* view, const char* name, Access access) {
    return as_matrix(operands.add(view, name, DType::f32, shape.first(3), access, &lse_a), 3);
  };
  return {.batch = static_cast<int>(shape[0]),
          .heads = static_cast<int>(shape[1]),
          .queries = static_cast<int>(shape[2]),
          .value_size = static_cast<int>(shape[3]),
          .out_a = as_matrix(out_a),
          .lse_a = as_matrix(lse_a, 3),
          .out_b = like_out_a(args.out_b, "out_b", Access::read),
          .lse_b = like_lse_a(args.lse_b, "lse_b", Access::read),
          .out = like_out_a(args.out, "out", Access::write),
          .lse = args.lse == nullptr ? Matrix{} : like_lse_a(args.lse, "lse", Access::write)};
}

void merge(const tw_context* context, const tw_attention_merge_args& args) {
  const Tensor out_a(args.out_a, "out_a");
  const Call call = read_context(context, out_a.device());
  const AttentionMerge problem = check_merge(args, Operands(call.device));
  Backend& backend = backend_for(call.device);
  if (out_a.is_empty()) {
    set_last_kernel("none");
    return;
  }
  const char* kernel = backend.attention_merge(call.context, problem);
  set_last_kernel(kernel);
  if (is_logging()) {
    fmt::print(stderr,
               "tilewright: attention_merge device={} dtype={} batch={} heads={} queries={} "
               "value_size={} -> {}\n",
               device_name(call.device), info(problem.out.dtype).name, problem.batch, problem.heads,
               problem.queries, problem.value_size, kernel);
  }
}

void describe_outputs(const tw_attention_args& args, tw_tensor& out, tw_tensor* lse) {
  const Tensor q(args.q, "q");
  const Tensor v(args.v, "v");
  require_heads(q);
  require_heads(v);
  const auto shape = attention_output_shape(q, v);
  out = dense_tensor(nullptr, q.dtype(), q.device(), shape);
  if (lse != nullptr) {
    *lse = dense_tensor(nullptr, DType::f32, q.device(), Shape(shape).first(3));
  }
}

}  // namespace
}  // namespace tw::api

using tw::api::guard;
using tw::api::require_pointer;
using tw::api::require_struct;

tw_attention_args tw_default_attention_args(const tw_tensor* q, const tw_tensor* k,
                                            const tw_tensor* v, const tw_tensor* out) {
  tw_attention_args args = {};
  args.struct_size = sizeof args;
  args.q = q;
  args.k = k;
  args.v = v;
  args.out = out;
  args.scale = NAN;
  args.window_left = -1;
  args.window_right = -1;
  args.block_rows = 128;
  args.block_columns = 128;
  return args;
}

tw_status tw_attention(const tw_context* context, const tw_attention_args* args) {
  return guard([&] { tw::api::forward(context, require_struct(args, "args")); });
}

tw_status tw_attention_output(const tw_attention_args* args, tw_tensor* out, tw_tensor* lse) {
  return guard([&] {
    tw::api::describe_outputs(require_struct(args, "args"), require_pointer(out, "out"), lse);
  });
}

tw_status tw_attention_backward(const tw_context* context, const tw_attention_backward_args* args) {
  return guard([&] { tw::api::backward(context, require_struct(args, "args")); });
}

tw_status tw_attention_merge(const tw_context* context, const tw_attention_merge_args* args) {
  return guard([&] { tw::api::merge(context, require_struct(args, "args")); });
}
