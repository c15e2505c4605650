// Cross-entropy and AdamW.
#include "tilewright/training.h"

#include <nanobind/stl/optional.h>

#include <algorithm>

#include "bindings.h"
#include "row_call.h"

namespace tw::python {
namespace {

tw_cross_entropy_args loss_args(RowCall& call, nb::handle targets, int64_t ignore_index) {
  tw_cross_entropy_args args = {};
  args.struct_size = sizeof(args);
  args.logits = call.first();
  args.targets = call.required(targets, "targets");
  args.ignore_index = ignore_index;
  return args;
}

nb::tuple cross_entropy(nb::handle logits, nb::handle targets, int64_t ignore_index) {
  RowCall call(logits, "logits");
  tw_cross_entropy_args args = loss_args(call, targets, ignore_index);
  args.losses = call.f32_result(*args.targets);
  args.lse = call.f32_result(*args.targets);
  return call.run(tw_cross_entropy, args);
}

nb::tuple cross_entropy_backward(nb::handle logits, nb::handle targets, nb::handle lse,
                                 nb::handle d_losses, int64_t ignore_index, nb::handle out) {
  RowCall call(logits, "logits");
  tw_cross_entropy_args args = loss_args(call, targets, ignore_index);
  args.lse = call.input(lse, "lse");
  args.d_losses = call.input(d_losses, "d_losses");
  args.d_logits = call.result(args.logits, out);
  return call.run(tw_cross_entropy_backward, args);
}

// Long chunks make efficient products, and few passes over the weight's gradient.
int64_t usual_chunk_rows(const tw_tensor& weight) {
  constexpr int64_t tile_rows = 256;
  const int64_t logits = weight.device.kind == TW_CPU ? 1 << 26 : 1 << 28;
  const int64_t fitting = logits / std::max<int64_t>(weight.shape[0], 1);
  return std::max<int64_t>(fitting / tile_rows, 1) * tile_rows;
}

// Returns the losses, and those gradients of their sum that are wanted, in f32.
nb::tuple linear_cross_entropy(nb::handle x, nb::handle weight, nb::handle targets,
                               int64_t ignore_index, std::optional<int64_t> chunk_rows,
                               bool wants_d_x, bool wants_d_weight) {
  if (chunk_rows && *chunk_rows < 1) {
    fail(PyExc_ValueError, "chunk_rows is %lld; expected at least 1",
         static_cast<long long>(*chunk_rows));
  }
  RowCall call(x, "x");
  tw_linear_cross_entropy_args args = {};
  args.struct_size = sizeof(args);
  args.x = call.first();
  args.weight = call.required(weight, "weight");
  args.targets = call.required(targets, "targets");
  args.ignore_index = ignore_index;
  const int64_t most_rows = chunk_rows.value_or(usual_chunk_rows(*args.weight));
  const std::array chunk = {std::clamp<int64_t>(args.x->shape[0], 1, most_rows),
                            args.weight->shape[0]};
  args.logits = call.scratch(tw_dense_tensor(nullptr, args.x->dtype, {}, 2, chunk.data()));
  args.losses = call.f32_result(*args.targets);
  args.lse = call.scratch(*args.losses);
  args.d_x = wants_d_x ? call.f32_result(*args.x) : nullptr;
  args.d_weight = wants_d_weight ? call.f32_result(*args.weight) : nullptr;
  return call.run(tw_linear_cross_entropy, args, element_count(*args.weight));
}

// Each entry is a tuple in the order of tw_adamw_tensors.
nb::tuple adamw(nb::handle entries, nb::handle gradient_scale, int64_t step, nb::handle lr_tensor,
                double lr, double beta1, double beta2, double eps, double weight_decay) {
  const nb::object first = entries[0][0];
  RowCall call(first, "parameter");
  std::vector<tw_adamw_tensors> tensors;
  double elements = 0;
  for (const nb::handle entry : entries) {
    const tw_tensor* parameter = call.writable(entry[0], "parameter");
    tensors.push_back({parameter, call.input(entry[1], "gradient"),
                       call.writable(entry[2], "exp_avg"), call.writable(entry[3], "exp_avg_sq"),
                       call.writable(entry[4], "master"), call.input(entry[5], "step")});
    elements += parameter == nullptr ? 0 : element_count(*parameter);
  }
  return call.run(
      tw_adamw,
      {sizeof(tw_adamw_args), tensors.data(), std::ssize(tensors), step, lr, beta1, beta2, eps,
       weight_decay, call.input(gradient_scale, "gradient_scale"), call.input(lr_tensor, "lr")},
      elements);
}

// Returns the norm, and the scale that clips it.
nb::tuple gradient_norm(nb::handle gradients, double max_norm) {
  const nb::object first = gradients[0];
  RowCall call(first, "a gradient");
  std::vector<const tw_tensor*> views;
  double elements = 0;
  for (const nb::handle gradient : gradients) {
    views.push_back(call.required(gradient, "a gradient"));
    elements += element_count(*views.back());
  }
  const tw_tensor scalar = tw_dense_tensor(nullptr, TW_F32, call.first()->device, 0, nullptr);
  return call.run(tw_gradient_norm,
                  {sizeof(tw_gradient_norm_args), views.data(), std::ssize(views), max_norm,
                   call.result(&scalar), call.result(&scalar)},
                  elements);
}

}  // namespace

void bind_training(nb::module_& module) {
  define(module, "cross_entropy", cross_entropy);
  define(module, "cross_entropy_backward", cross_entropy_backward);
  define(module, "linear_cross_entropy", linear_cross_entropy);
  define(module, "adamw", adamw);
  define(module, "gradient_norm", gradient_norm);
}

}  // namespace tw::python
