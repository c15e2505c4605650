// The norms, the gate, softmax and RoPE.
#include "bindings.h"
#include "choices.h"
#include "row_call.h"
#include "tilewright/rope.h"

namespace tw::python {
namespace {

tw_norm_args norm_args(RowCall& call, nb::handle weight, nb::handle bias, nb::handle scale,
                       nb::handle shift, double eps, double weight_offset) {
  tw_norm_args args =
      tw_default_norm_args(call.first(), call.input(weight, "weight"), nullptr, eps);
  args.bias = call.input(bias, "bias");
  args.scale = call.input(scale, "scale");
  args.shift = call.input(shift, "shift");
  args.weight_offset = weight_offset;
  return args;
}

nb::tuple norm(nb::handle x, nb::handle weight, nb::handle bias, nb::handle scale, nb::handle shift,
               nb::handle residual, bool is_layer_norm, double eps, double weight_offset,
               nb::handle out_dtype, nb::handle out, nb::handle sum) {
  RowCall call(x, "x");
  tw_norm_args args = norm_args(call, weight, bias, scale, shift, eps, weight_offset);
  args.residual = call.input(residual, "residual");
  args.out = call.result(args.x, out, out_dtype);
  args.sum = call.result(args.residual, sum);
  return call.run(is_layer_norm ? tw_layer_norm : tw_rms_norm, args);
}

// Returns d_x, and the gradients of those among weight, bias, scale and shift that `wanted` has a
// bit for.
nb::tuple norm_backward(nb::handle x, nb::handle weight, nb::handle bias, nb::handle scale,
                        nb::handle shift, nb::handle d_out, nb::handle d_sum, bool is_layer_norm,
                        double eps, double weight_offset, int wanted) {
  RowCall call(x, "x");
  const tw_norm_args forward = norm_args(call, weight, bias, scale, shift, eps, weight_offset);
  const auto gradient = [&](int bit, const tw_tensor* input) {
    return call.result((wanted >> bit & 1) != 0 ? input : nullptr);
  };
  return call.run(
      is_layer_norm ? tw_layer_norm_backward : tw_rms_norm_backward,
      {sizeof(tw_norm_backward_args), &forward, call.input(d_out, "d_out"), call.result(forward.x),
       call.input(d_sum, "d_sum"), gradient(0, forward.weight), gradient(1, forward.bias),
       gradient(2, forward.scale), gradient(3, forward.shift)});
}

tw_gate_args gate_args(RowCall& call, nb::handle up, nb::handle activation) {
  return {sizeof(tw_gate_args), call.first(), call.input(up, "up"), nullptr,
          parse_activation(activation)};
}

nb::tuple gate(nb::handle input, nb::handle up, nb::handle activation, nb::handle out) {
  RowCall call(input, "gate");
  tw_gate_args args = gate_args(call, up, activation);
  args.out = call.result(args.gate, out);
  return call.run(tw_gate, args);
}

nb::tuple gate_backward(nb::handle input, nb::handle up, nb::handle d_out, nb::handle activation) {
  RowCall call(input, "gate");
  const tw_gate_args forward = gate_args(call, up, activation);
  return call.run(tw_gate_backward,
                  {sizeof(tw_gate_backward_args), &forward, call.input(d_out, "d_out"),
                   call.result(forward.gate), call.result(forward.up)});
}

nb::tuple softmax(nb::handle x, nb::handle out) {
  RowCall call(x, "x");
  return call.run(tw_softmax,
                  {sizeof(tw_softmax_args), call.first(), call.result(call.first(), out)});
}

nb::tuple softmax_backward(nb::handle out, nb::handle d_out) {
  RowCall call(out, "out");
  return call.run(tw_softmax_backward, {sizeof(tw_softmax_backward_args), call.first(),
                                        call.input(d_out, "d_out"), call.result(call.first())});
}

// `fused` holds the arguments that tilewright.rope takes after `inverse`, by name.
nb::tuple rope(nb::handle q, nb::handle k, nb::handle cos, nb::handle sin, nb::handle positions,
               nb::handle frequencies, bool interleaved, double magnitude, bool inverse,
               const nb::kwargs& fused) {
  const auto given = [&](const char* name) -> nb::object {
    return fused.contains(name) ? nb::object(fused[name]) : nb::none();
  };
  RowCall call(q, "q");
  tw_rope_args args = tw_default_rope_args(call.first(), call.input(k, "k"));
  args.cos = call.input(cos, "cos");
  args.sin = call.input(sin, "sin");
  args.positions = call.input(positions, "positions");
  args.frequencies = call.input(frequencies, "frequencies");
  args.is_interleaved = interleaved ? 1 : 0;
  args.magnitude = magnitude;
  args.is_inverse = inverse ? 1 : 0;
  args.q_norm_weight = call.input(given("q_norm_weight"), "q_norm_weight");
  args.k_norm_weight = call.input(given("k_norm_weight"), "k_norm_weight");
  args.epsilon = given("eps").is_none() ? 0 : nb::cast<double>(given("eps"));
  args.v = call.input(given("v"), "v");
  args.k_cache = call.writable(given("k_cache"), "k_cache");
  args.v_cache = call.writable(given("v_cache"), "v_cache");
  args.places = call.input(given("places"), "places");
  const bool is_in_place = nb::bool_(given("inplace")).is(Py_True);
  args.q_out = call.heads_result(args.q, is_in_place ? q : nb::none());
  args.k_out = call.heads_result(args.k, is_in_place ? k : nb::none());
  return call.run(tw_rope, args);
}

}  // namespace

void bind_rows(nb::module_& module) {
  define(module, "norm", norm);
  define(module, "norm_backward", norm_backward);
  define(module, "gate", gate);
  define(module, "gate_backward", gate_backward);
  define(module, "softmax", softmax);
  define(module, "softmax_backward", softmax_backward);
  define(module, "rope", rope);
}

}  // namespace tw::python
