// Each row op's tensors, the definitions of its outputs, and its call.
#include <algorithm>

#include "core/error.h"
#include "reference/quantize_rows.h"
#include "reference/training.h"
#include "tune/row_trial.h"

namespace tw::tune {
namespace {

using reference::Bounded;
using reference::Index;
using Form = RowTensors::Form;

Form rows_form(const RowCase& problem) {
  return {problem.dtype, problem.shape, problem.layout};
}

Form vector_form(const RowCase& problem, const Sizes& shape) {
  return {problem.vector_dtype.value_or(problem.dtype),
          shape,
          {.step = problem.layout.step, .offset = problem.layout.offset}};
}

// The inputs that both directions have, but for x and the residual.
tw_norm_args norm_inputs(const RowCase& problem, RowTensors& tensors) {
  const Form vector = vector_form(problem, {problem.shape.back()});
  tw_norm_args args = tw_default_norm_args(nullptr, nullptr, nullptr, 1e-5);
  args.weight = problem.weight ? tensors.input("weight", vector) : nullptr;
  args.weight_offset = problem.weight_offset;
  args.bias = problem.bias ? tensors.input("bias", vector) : nullptr;
  if (!problem.modulation.empty()) {
    args.scale = tensors.input("scale", vector_form(problem, problem.modulation));
    args.shift = tensors.input("shift", vector_form(problem, problem.modulation));
  }
  return args;
}

template <bool is_layer_norm>
RowCall norm(const RowCase& problem, RowTensors& tensors) {
  tw_norm_args args = norm_inputs(problem, tensors);
  std::tie(args.x, args.out) = tensors.input_and_output("x", "out", problem);
  if (problem.residual) {
    std::tie(args.residual, args.sum) = tensors.input_and_output("residual", "sum", problem);
  }
  if (problem.statistics) {
    Form column = {DType::f32, problem.shape};
    column.shape.back() = 1;
    args.mean = tensors.output("mean", column);
    args.rstd = tensors.output("rstd", column);
  }
  const auto norms = std::make_shared<reference::NormRows>(args, is_layer_norm);
  tensors.define(args.out, [=](const Index& index) { return norms->out(index); });
  tensors.define(args.sum, [=](const Index& index) { return norms->sum(index); });
  tensors.define(args.mean, [=](const Index& index) { return norms->mean(index); });
  tensors.define(args.rstd, [=](const Index& index) { return norms->rstd(index); });
  return [=](const tw_context* context) {
    return (is_layer_norm ? tw_layer_norm : tw_rms_norm)(context, &args);
  };
}

template <bool is_layer_norm>
RowCall norm_backward(const RowCase& problem, RowTensors& tensors) {
  const auto forward = std::make_shared<tw_norm_args>(norm_inputs(problem, tensors));
  forward->x = tensors.input("x", rows_form(problem));
  tw_norm_backward_args args = {};
  args.struct_size = sizeof(args);
  args.forward = forward.get();
  std::tie(args.d_out, args.d_x) = tensors.input_and_output("d_out", "d_x", problem);
  if (problem.residual) {
    forward->residual = tensors.input("residual", rows_form(problem));
    args.d_sum = tensors.input("d_sum", rows_form(problem));
  }
  const auto norms = std::make_shared<reference::NormRows>(*forward, is_layer_norm);
  tensors.define(args.d_x, [=](const Index& index) { return norms->d_x(args, index); });
  const auto gradient = [&](const char* name, const tw_tensor* input) -> const tw_tensor* {
    if (input == nullptr) {
      return nullptr;
    }
    const tw_tensor* output =
        tensors.output(name, {DType{input->dtype}, {input->shape, input->shape + input->rank}});
    tensors.define(output, [=](const Index& index) { return norms->gradient(args, input, index); });
    return output;
  };
  args.d_weight = gradient("d_weight", forward->weight);
  args.d_bias = gradient("d_bias", forward->bias);
  args.d_scale = gradient("d_scale", forward->scale);
  args.d_shift = gradient("d_shift", forward->shift);
  return [args, forward](const tw_context* context) {
    return (is_layer_norm ? tw_layer_norm_backward : tw_rms_norm_backward)(context, &args);
  };
}

RowCall gate(const RowCase& problem, RowTensors& tensors) {
  const auto [input, out] = tensors.input_and_output("gate", "out", problem);
  tw_gate_args args = tw_default_gate_args(input, tensors.input("up", rows_form(problem)), out);
  args.activation = problem.activation;
  tensors.define(out, [=](const Index& index) { return reference::gate_out(args, index); });
  return [=](const tw_context* context) { return tw_gate(context, &args); };
}

RowCall gate_backward(const RowCase& problem, RowTensors& tensors) {
  const auto [input, d_gate] = tensors.input_and_output("gate", "d_gate", problem);
  const auto [up, d_up] = tensors.input_and_output("up", "d_up", problem);
  const auto forward = std::make_shared<tw_gate_args>(tw_default_gate_args(input, up, nullptr));
  forward->activation = problem.activation;
  const tw_gate_backward_args args = {sizeof(args), forward.get(),
                                      tensors.input("d_out", rows_form(problem)), d_gate, d_up};
  tensors.define(
      d_gate, [args, forward](const Index& index) { return reference::gate_d_gate(args, index); });
  tensors.define(d_up,
                 [args, forward](const Index& index) { return reference::gate_d_up(args, index); });
  return [args, forward](const tw_context* context) { return tw_gate_backward(context, &args); };
}

// Adds the outputs, in the order in which their definitions need them.
RowCall quantized(tw_quantize_rows_args args, const RowCase& problem, RowTensors& tensors) {
  const QuantizingCase& how = problem.quantizing;
  const auto with_columns = [&](DType dtype, int64_t count) {
    Form form = {dtype, problem.shape, problem.layout};
    form.shape.back() = count;
    return form;
  };
  const int64_t length = problem.shape.back();
  args.struct_size = sizeof(args);
  args.group = how.group;
  args.scale_rounding = how.rounding;
  args.tensor_scale_use = how.tensor_scale.value_or(TW_TENSOR_SCALE_GIVEN);
  if (how.tensor_scale == TW_TENSOR_SCALE_COMPUTED) {
    args.tensor_scale = tensors.output("tensor_scale", {DType::f32, {}});
  } else if (how.tensor_scale) {
    const double given = how.tensor_scale == TW_TENSOR_SCALE_INVERSE ? 170 : 0.006;
    args.tensor_scale =
        tensors.input("tensor_scale", {DType::f32, {}}, [=](const Index&) { return given; });
  }
  if (how.scale_dtype) {
    const int64_t groups = how.group > 0 ? divide_up(length, how.group) : 1;
    args.scales = tensors.output("scales", with_columns(*how.scale_dtype, groups));
  }
  // Pairs are checked as bytes.
  const bool is_packed = how.dtype == DType::e2m1_x2;
  const tw_tensor* stored = tensors.output(
      "out", is_packed ? with_columns(DType::u8, length / 2) : with_columns(how.dtype, length));
  const auto out = std::make_shared<tw_tensor>(*stored);
  out->dtype = static_cast<int32_t>(how.dtype);
  args.out = out.get();
  const auto expected = std::make_shared<reference::QuantizedRows>(args);
  tensors.define(args.tensor_scale, [=](const Index&) { return expected->tensor_scale(); });
  tensors.define(args.scales, [=](const Index& index) { return expected->scale(index); });
  tensors.define(stored, [expected, out, is_packed](const Index& index) {
    return is_packed ? expected->pair(index) : expected->element(index);
  });
  return [args, out](const tw_context* context) { return tw_quantize_rows(context, &args); };
}

template <bool is_gated>
RowCall quantize(const RowCase& problem, RowTensors& tensors) {
  tw_quantize_rows_args args = {};
  args.x = tensors.input("x", rows_form(problem));
  if (is_gated) {
    args.activation = problem.activation;
    args.up = tensors.input("up", rows_form(problem));
  }
  return quantized(args, problem, tensors);
}

template <bool is_layer_norm>
RowCall norm_quantize(const RowCase& problem, RowTensors& tensors) {
  const auto norm = std::make_shared<tw_norm_args>(norm_inputs(problem, tensors));
  norm->x = tensors.input("x", rows_form(problem));
  if (problem.residual) {
    std::tie(norm->residual, norm->sum) = tensors.input_and_output("residual", "sum", problem);
  }
  const reference::NormRows norms(*norm, is_layer_norm);
  tensors.define(norm->sum, [=](const Index& index) { return norms.sum(index); });
  tw_quantize_rows_args args = {};
  args.x = norm->x;
  args.norm = norm.get();
  args.is_layer_norm = is_layer_norm ? 1 : 0;
  return [call = quantized(args, problem, tensors), norm](const tw_context* context) {
    return call(context);
  };
}

RowCall softmax(const RowCase& problem, RowTensors& tensors) {
  const auto [x, out] = tensors.input_and_output("x", "out", problem);
  const tw_softmax_args args = {sizeof(args), x, out};
  tensors.define(out, [args, rows = reference::SoftmaxRows()](const Index& index) mutable {
    return rows.out(args, index);
  });
  return [=](const tw_context* context) { return tw_softmax(context, &args); };
}

RowCall softmax_backward(const RowCase& problem, RowTensors& tensors) {
  const auto [d_out, d_x] = tensors.input_and_output("d_out", "d_x", problem);
  const tw_softmax_backward_args args = {sizeof(args), tensors.input("out", rows_form(problem)),
                                         d_out, d_x};
  tensors.define(d_x, [args, rows = reference::SoftmaxRows()](const Index& index) mutable {
    return rows.d_x(args, index);
  });
  return [=](const tw_context* context) { return tw_softmax_backward(context, &args); };
}

// Positions fall, so that a token's is not its number. The tables hold any numbers.
void add_angles(tw_rope_args& args, const RowCase& problem, RowTensors& tensors, int64_t tokens) {
  const int64_t pairs = problem.pairs.value_or(problem.shape.back() / 2);
  if (problem.angles != Angles::table) {
    args.positions = tensors.input("positions", {DType::i32, {tokens}}, [&](const Index& index) {
      return static_cast<double>(problem.first_position + tokens - 1 - index[0]);
    });
  }
  if (problem.angles == Angles::frequencies) {
    args.frequencies = tensors.input("frequencies", {DType::f32, {pairs}}, [&](const Index& index) {
      return std::pow(1e4, static_cast<double>(-index[0]) / static_cast<double>(pairs));
    });
    return;
  }
  const int64_t entries = tokens + (args.positions == nullptr ? 0 : problem.first_position);
  args.cos = tensors.input("cos", vector_form(problem, {entries, pairs}));
  args.sin = tensors.input("sin", vector_form(problem, {entries, pairs}));
}

// Token t goes to place t + 1 of caches that have a spare place at each end.
void add_caches(tw_rope_args& args, const RowCase& keys, RowTensors& tensors, int64_t tokens) {
  Form cache = rows_form(keys);
  cache.dtype = keys.vector_dtype.value_or(keys.dtype);
  cache.shape.end()[-2] += 2;
  args.v = tensors.input("v", rows_form(keys));
  args.k_cache = tensors.output("k_cache", cache);
  args.v_cache = tensors.output("v_cache", cache);
  args.places = tensors.input("places", {DType::i32, {tokens}},
                              [](const Index& index) { return static_cast<double>(index[0] + 1); });
  for (const tw_tensor* output : {args.k_cache, args.v_cache}) {
    tensors.define(output, [=](Index index) {
      index[1] -= 1;
      if (index[1] < 0 || index[1] == tokens) {
        return Bounded{NAN};
      }
      return output == args.k_cache ? reference::rope_element(args, args.k, index)
                                    : reference::element(args.v, index);
    });
  }
}

RowCall rope(const RowCase& problem, RowTensors& tensors) {
  if (problem.shape.size() < 3) {
    fail(TW_ERROR_ARGUMENT, "rope has the sizes {}; expected [..., H, S, D]",
         shape_text(problem.shape));
  }
  RowCase keys = problem;
  keys.shape.end()[-3] = problem.key_heads;
  const int64_t tokens = problem.shape.end()[-2];
  tw_rope_args args = tw_default_rope_args(nullptr, nullptr);
  std::tie(args.q, args.q_out) = tensors.input_and_output("q", "q_out", problem);
  std::tie(args.k, args.k_out) = tensors.input_and_output("k", "k_out", keys);
  args.magnitude = 1.25;
  args.is_interleaved = problem.interleaved ? 1 : 0;
  args.is_inverse = problem.inverse ? 1 : 0;
  add_angles(args, problem, tensors, tokens);
  if (problem.head_norm) {
    const Form vector = vector_form(problem, {problem.shape.back()});
    args.q_norm_weight = tensors.input("q_norm_weight", vector);
    args.k_norm_weight = tensors.input("k_norm_weight", vector);
    args.epsilon = 1e-3;
  }
  if (problem.cache) {
    add_caches(args, keys, tensors, tokens);
  }
  tensors.define(args.q_out,
                 [=](const Index& index) { return reference::rope_element(args, args.q, index); });
  tensors.define(args.k_out,
                 [=](const Index& index) { return reference::rope_element(args, args.k, index); });
  return [=](const tw_context* context) { return tw_rope(context, &args); };
}

tw_cross_entropy_args loss_inputs(const RowCase& problem, RowTensors& tensors,
                                  const Form& each_row) {
  const int64_t classes = problem.shape.back();
  tw_cross_entropy_args args = {};
  args.struct_size = sizeof(args);
  args.ignore_index = -100;
  args.targets = tensors.input("targets", {DType::i64, each_row.shape}, [&](const Index& index) {
    const bool is_ignored = classes == 0 || (problem.ignores && index[0] % 3 == 1);
    return static_cast<double>(is_ignored ? -100 : classes - 1 - index[0] * 37 % classes);
  });
  return args;
}

RowCall cross_entropy(const RowCase& problem, RowTensors& tensors) {
  const Form each_row = {DType::f32, {problem.shape.begin(), problem.shape.end() - 1}};
  tw_cross_entropy_args args = loss_inputs(problem, tensors, each_row);
  args.logits = tensors.input("logits", rows_form(problem));
  args.losses = tensors.output("losses", each_row);
  args.lse = tensors.output("lse", each_row);
  tensors.define(args.losses, std::bind_front(reference::cross_entropy_loss, args));
  tensors.define(args.lse, std::bind_front(reference::cross_entropy_lse, args));
  return [=](const tw_context* context) { return tw_cross_entropy(context, &args); };
}

RowCall cross_entropy_backward(const RowCase& problem, RowTensors& tensors) {
  const Form each_row = {DType::f32, {problem.shape.begin(), problem.shape.end() - 1}};
  tw_cross_entropy_args args = loss_inputs(problem, tensors, each_row);
  std::tie(args.logits, args.d_logits) = tensors.input_and_output("logits", "d_logits", problem);
  args.lse = tensors.input("lse", each_row);
  args.d_losses = tensors.input("d_losses", each_row);
  tensors.define(args.d_logits, std::bind_front(reference::cross_entropy_gradient, args));
  return [=](const tw_context* context) { return tw_cross_entropy_backward(context, &args); };
}

RowCall adamw(const RowCase& problem, RowTensors& tensors) {
  RowCase state = problem;
  state.in_place = true;
  state.out_dtype = {};
  state.layout.repeated = 0;
  tw_adamw_tensors before = {};
  tw_adamw_tensors after = {};
  before.gradient = tensors.input("gradient", rows_form(problem));
  std::tie(before.parameter, after.parameter) = tensors.input_and_output("old", "parameter", state);
  state.dtype = DType::f32;
  std::tie(before.exp_avg, after.exp_avg) = tensors.input_and_output("old_avg", "exp_avg", state);
  std::tie(before.exp_avg_sq, after.exp_avg_sq) = tensors.input_and_output(
      "old_avg_sq", "exp_avg_sq", state,
      [](const Index& index) { return static_cast<double>((index[0] + index[1]) % 7) / 8; });
  const tw_tensor* scale = tensors.input("gradient_scale", {DType::f32, {}});
  tw_adamw_args args = {sizeof(args), nullptr, 1, 3, 0.1, 0.9, 0.99, 1e-3, 0.2, scale, nullptr};
  const auto step = std::bind_front(reference::adamw_element, args, before);
  tensors.define(after.parameter, [=](const Index& index) { return step(index).parameter; });
  tensors.define(after.exp_avg, [=](const Index& index) { return step(index).exp_avg; });
  tensors.define(after.exp_avg_sq, [=](const Index& index) { return step(index).exp_avg_sq; });
  return [args, before](const tw_context* context) mutable {
    args.tensors = &before;
    return tw_adamw(context, &args);
  };
}

RowCall gradient_norm(const RowCase& problem, RowTensors& tensors) {
  const std::array gradients = {
      tensors.input("first", rows_form(problem)),
      tensors.input("second", vector_form(problem, {problem.shape.back()}))};
  tw_gradient_norm_args args = {sizeof(args),
                                nullptr,
                                2,
                                5,
                                tensors.output("norm", {DType::f32, {}}),
                                tensors.output("scale", {DType::f32, {}})};
  tensors.define(args.norm, [=](const Index&) { return reference::gradient_norm(gradients); });
  tensors.define(args.scale, [=](const Index&) {
    return reference::clipping_scale(reference::gradient_norm(gradients), args.max_norm);
  });
  return [args, gradients](const tw_context* context) mutable {
    args.gradients = gradients.data();
    return tw_gradient_norm(context, &args);
  };
}

using NamedOp = std::pair<std::string_view, RowTensors::Describe>;

constexpr std::array named_ops = {
    NamedOp{"rms_norm", norm<false>},
    NamedOp{"rms_norm_backward", norm_backward<false>},
    NamedOp{"layer_norm", norm<true>},
    NamedOp{"layer_norm_backward", norm_backward<true>},
    NamedOp{"gate", gate},
    NamedOp{"gate_backward", gate_backward},
    NamedOp{"quantize", quantize<false>},
    NamedOp{"gate_quantize", quantize<true>},
    NamedOp{"rms_norm_quantize", norm_quantize<false>},
    NamedOp{"layer_norm_quantize", norm_quantize<true>},
    NamedOp{"softmax", softmax},
    NamedOp{"softmax_backward", softmax_backward},
    NamedOp{"rope", rope},
    NamedOp{"cross_entropy", cross_entropy},
    NamedOp{"cross_entropy_backward", cross_entropy_backward},
    NamedOp{"adamw", adamw},
    NamedOp{"gradient_norm", gradient_norm},
};

}  // namespace

std::vector<std::string> row_op_names() {
  std::vector<std::string> names;
  names.reserve(named_ops.size());
  for (const NamedOp& op : named_ops) {
    names.emplace_back(op.first);
  }
  return names;
}

RowTensors::Describe row_op(std::string_view name) {
  const auto* found = std::ranges::find(named_ops, name, &NamedOp::first);
  if (found == named_ops.end()) {
    fail(TW_ERROR_ARGUMENT, "the op is '{}'; expected one of {}", name,
         fmt::join(row_op_names(), ", "));
  }
  return found->second;
}

}  // namespace tw::tune
