// The C functions of linear layers and embeddings, and the one check of their arguments.
#include "tilewright/linear.h"

#include <cfloat>
#include <cmath>

#include "api/linear_check.h"
#include "api/operands.h"
#include "core/device.h"

namespace tw::api {
namespace {

// An op runs where its weights are.
Call read_call(const tw_context* context, const tw_weights& weights) {
  const Call call = read_context(context, weights.device);
  if (weights.device != call.device) {
    fail(TW_ERROR_ARGUMENT, "weights is on {}; expected {}, the device of the call",
         device_name(weights.device), device_name(call.device));
  }
  return call;
}

template <class Element>
const Element* contiguous_elements(const Tensor& vector) {
  if (vector.shape()[0] > 1 && vector.strides()[0] != 1) {
    fail(TW_ERROR_ARGUMENT, "{} has a stride of {}; expected 1", vector.name(),
         vector.strides()[0]);
  }
  return static_cast<const Element*>(vector.data());
}

const float* optional_floats(const tw_tensor* view, const char* name, int64_t size,
                             Operands& operands) {
  if (view == nullptr) {
    return nullptr;
  }
  return contiguous_elements<float>(operands.add(view, name, DType::f32, {&size, 1}));
}

LinearInput check_input(const tw_linear_args& args, const Tensor& x, int64_t k,
                        Operands& operands) {
  if (args.norm < TW_NORM_NONE || args.norm > TW_NORM_LAYER) {
    fail(TW_ERROR_ARGUMENT, "norm is {}; expected a tw_norm", args.norm);
  }
  if (args.norm == TW_NORM_NONE && (args.norm_weight != nullptr || args.norm_bias != nullptr)) {
    fail(TW_ERROR_ARGUMENT, "{} is given with no norm; expected a norm too",
         args.norm_weight == nullptr ? "norm_bias" : "norm_weight");
  }
  if (std::isnan(args.epsilon) || args.epsilon < 0 || args.epsilon > FLT_MAX) {
    fail(TW_ERROR_ARGUMENT, "epsilon is {}; expected a finite number, at least 0", args.epsilon);
  }
  return {.x = float_matrix(x, x.shape()[0], k),
          .norm = Norm{args.norm},
          .epsilon = static_cast<float>(args.epsilon),
          .norm_weight = optional_floats(args.norm_weight, "norm_weight", k, operands),
          .norm_bias = optional_floats(args.norm_bias, "norm_bias", k, operands)};
}

// How many of the layer's columns a cache takes.
int64_t cache_columns(const tw_tensor* view, const char* name, int64_t head_size) {
  if (view == nullptr) {
    return 0;
  }
  const Tensor cache(view, name);
  require_rank(cache, 3, "[Hkv, places, head_size]");
  cache.require_shape(std::array{cache.shape()[0], cache.shape()[1], head_size});
  return cache.shape()[0] * head_size;
}

int64_t query_columns(const tw_linear_rope& rope, int64_t n) {
  if (rope.head_size < 2 || rope.head_size % 2 != 0 || n % rope.head_size != 0) {
    fail(TW_ERROR_ARGUMENT, "head_size is {}; expected an even number that divides N, which is {}",
         rope.head_size, n);
  }
  const int64_t cached = cache_columns(rope.k_cache, "k_cache", rope.head_size) +
                         cache_columns(rope.v_cache, "v_cache", rope.head_size);
  if (cached > n) {
    fail(TW_ERROR_ARGUMENT, "the caches take {} columns; expected at most N, which is {}", cached,
         n);
  }
  return n - cached;
}

int64_t output_columns(const tw_linear_args& args, int64_t n) {
  if (args.rope != nullptr) {
    if (args.is_gated != 0 || args.activation != TW_ACTIVATION_NONE || args.residual != nullptr) {
      fail(TW_ERROR_ARGUMENT,
           "rope is given with a gate, an activation or a residual; expected none");
    }
    return query_columns(*args.rope, n);
  }
  if (args.is_gated != 0 && n % 2 != 0) {
    fail(TW_ERROR_ARGUMENT, "weights has {} rows; expected an even number for a gate", n);
  }
  return args.is_gated == 0 ? n : n / 2;
}

// For a cache that cache_columns() has passed.
HeadCache check_cache(const tw_tensor* view, const char* name, Operands& operands) {
  if (view == nullptr) {
    return {};
  }
  const Tensor cache = operands.add(view, name, Access::write);
  cache.require_float();
  return {.data = cache.data(),
          .dtype = cache.dtype(),
          .columns = static_cast<int32_t>(cache.shape()[0] * cache.shape()[2]),
          .places = cache.shape()[1],
          .head_stride = cache.stride_from_end(2),
          .place_stride = cache.stride_from_end(1),
          .column_stride = cache.stride_from_end(0)};
}

LinearRope check_rope(const tw_linear_rope& rope, int64_t m, int64_t columns, Operands& operands) {
  const Tensor positions = operands.add(rope.positions, "positions", DType::i32, {&m, 1});
  const Tensor frequencies = operands.add(rope.frequencies, "frequencies");
  frequencies.require_type(DType::f32);
  if (frequencies.rank() != 1 || frequencies.shape()[0] > rope.head_size / 2) {
    fail(TW_ERROR_ARGUMENT,
         "frequencies has shape {}; expected a vector of at most {}, half a head",
         shape_text(frequencies.shape()), rope.head_size / 2);
  }
  if (!std::isfinite(rope.magnitude) || rope.magnitude == 0) {
    fail(TW_ERROR_ARGUMENT, "magnitude is {}; expected a finite number other than 0, usually 1",
         rope.magnitude);
  }
  return {.positions = contiguous_elements<int32_t>(positions),
          .frequencies = contiguous_elements<float>(frequencies),
          .frequency_count = static_cast<int32_t>(frequencies.shape()[0]),
          .head_size = static_cast<int32_t>(rope.head_size),
          .query_columns = static_cast<int32_t>(columns),
          .magnitude = static_cast<float>(rope.magnitude),
          .keys = check_cache(rope.k_cache, "k_cache", operands),
          .values = check_cache(rope.v_cache, "v_cache", operands)};
}

LinearOutput check_output(const tw_linear_args& args, int64_t m, int64_t n, Operands& operands) {
  if (args.activation < TW_ACTIVATION_NONE || args.activation > TW_ACTIVATION_SILU) {
    fail(TW_ERROR_ARGUMENT, "activation is {}; expected a tw_activation up to SiLU",
         args.activation);
  }
  const int64_t columns = output_columns(args, n);
  LinearOutput output;
  output.bias = optional_floats(args.bias, "bias", n, operands);
  output.activation = Activation{args.activation};
  output.is_gated = args.is_gated != 0;
  std::optional<Tensor> residual;
  if (args.residual != nullptr) {
    residual = operands.add(args.residual, "residual");
    output.residual = float_matrix(*residual, m, columns);
  }
  if (args.out != nullptr || columns > 0) {
    const Tensor* replaced = residual ? &*residual : nullptr;
    output.out = float_matrix(operands.add(args.out, "out", Access::write, replaced), m, columns);
  }
  if (args.rope != nullptr) {
    output.rope = check_rope(*args.rope, m, columns, operands);
  }
  return output;
}

void note_call(const char* op, const tw_weights& weights, int64_t m, const char* kernel) {
  set_last_kernel(kernel);
  if (is_logging()) {
    const PackedWeights& packed = *weights.packed;
    fmt::print(stderr, "tilewright: {} device={} type={} m={} n={} k={} -> {}\n", op,
               device_name(weights.device), packed.type.name, m, packed.n, packed.k, kernel);
  }
}

void linear(const tw_context* context, const tw_linear_args& args) {
  const tw_weights& weights = require_pointer(args.weights, "weights");
  const Call call = read_call(context, weights);
  Operands operands(call.device);
  const Tensor x = operands.add(args.x, "x");
  const int64_t m = count_rows(x);
  const Linear problem = {.m = m,
                          .weights = weights.packed.get(),
                          .input = check_input(args, x, weights.packed->k, operands),
                          .output = check_output(args, m, weights.packed->n, operands)};
  note_call("linear", weights, m,
            m == 0 ? "none" : backend_for(call.device).linear(call.context, problem));
}

tw_tensor dense_output(const tw_linear_args& args) {
  const tw_weights& weights = require_pointer(args.weights, "weights");
  const Tensor x(args.x, "x");
  x.require_float();
  const std::array shape = {count_rows(x), output_columns(args, weights.packed->n)};
  return dense_tensor(nullptr, x.dtype(), x.device(), shape);
}

void embedding(const tw_context* context, const tw_weights& weights, const tw_tensor* ids_view,
               const tw_tensor* out) {
  const Call call = read_call(context, weights);
  Operands operands(call.device);
  const Tensor ids = operands.add(ids_view, "ids");
  ids.require_type(DType::i32);
  require_rank(ids, 1, "[M]");
  const int64_t m = ids.shape()[0];
  const Embedding problem = {
      .m = m,
      .weights = weights.packed.get(),
      .ids = contiguous_elements<int32_t>(ids),
      .out = float_matrix(operands.add(out, "out", Access::write), m, weights.packed->k)};
  note_call("embedding", weights, m,
            m == 0 ? "none" : backend_for(call.device).embedding(call.context, problem));
}

}  // namespace
}  // namespace tw::api

using tw::api::guard;
using tw::api::require_pointer;
using tw::api::require_struct;

tw_linear_args tw_default_linear_args(const tw_tensor* x, const tw_weights* weights,
                                      const tw_tensor* out) {
  tw_linear_args args = {};
  args.struct_size = sizeof(args);
  args.x = x;
  args.weights = weights;
  args.out = out;
  args.epsilon = 1e-6;
  return args;
}

tw_status tw_linear(const tw_context* context, const tw_linear_args* args) {
  return guard([&] { tw::api::linear(context, require_struct(args, "args")); });
}

tw_status tw_linear_output(const tw_linear_args* args, tw_tensor* out) {
  return guard(
      [&] { require_pointer(out, "out") = tw::api::dense_output(require_struct(args, "args")); });
}

tw_status tw_embedding(const tw_context* context, const tw_weights* weights, const tw_tensor* ids,
                       const tw_tensor* out) {
  return guard([&] { tw::api::embedding(context, require_pointer(weights, "weights"), ids, out); });
}
