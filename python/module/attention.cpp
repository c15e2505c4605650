// Attention, its gradients, and the merging of partial results.
#include "tilewright/attention.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <cmath>

#include "bindings.h"
#include "call.h"

namespace tw::python {
namespace {

// Reads the fields of tilewright._attention.Options, in their order.
class OptionReader {
 public:
  OptionReader(Call& call, nb::tuple options) : call_(call), options_(std::move(options)) {}

  // The view lives as long as the reader.
  const tw_tensor* array(const char* name) {
    const nb::handle value = next();
    return value.is_none() ? nullptr : (arrays_.at(held_++) = call_.input(value, name)).get();
  }

  // Returns whether the option was given.
  template <class Number>
  bool number(const char* name, Number& field) {
    const nb::handle value = next();
    if (!value.is_none() && !nb::try_cast(value, field)) {
      fail(PyExc_TypeError, "%s is %R; expected %s of %zu bits", name, value.ptr(),
           std::is_integral_v<Number> ? "an integer" : "a float", 8 * sizeof(Number));
    }
    return !value.is_none();
  }

  // Which of two names the option is. None is the first.
  int32_t choice(const char* name, const char* first, const char* second) {
    const nb::handle value = next();
    const auto is = [&](const char* text) {
      return nb::isinstance<nb::str>(value) &&
             PyUnicode_CompareWithASCIIString(value.ptr(), text) == 0;
    };
    if (value.is_none() || is(first)) {
      return 0;
    }
    if (!is(second)) {
      fail(PyExc_ValueError, "%s is %R; expected '%s' or '%s'", name, value.ptr(), first, second);
    }
    return 1;
  }

 private:
  nb::handle next() {
    PyObject* value = PyTuple_GetItem(options_.ptr(), position_++);
    if (value == nullptr) {
      throw nb::python_error();
    }
    return value;
  }

  Call& call_;
  nb::tuple options_;
  Py_ssize_t position_ = 0;
  std::array<Array, 8> arrays_;
  size_t held_ = 0;
};

// An option that is None keeps the library's default.
void read_options(OptionReader& options, tw_attention_args& args) {
  args.mask = options.array("mask");
  args.block_mask = options.array("block_mask");
  args.alibi_slopes = options.array("alibi_slopes");
  args.device_seed = options.array("seed");
  args.query_starts = options.array("query_starts");
  args.key_starts = options.array("key_starts");
  args.key_lengths = options.array("key_lengths");
  args.page_table = options.array("page_table");
  if (options.number("scale", args.scale) && std::isnan(args.scale)) {
    fail(PyExc_ValueError, "scale is %s; expected a finite number or None", "nan");
  }
  args.precision = options.choice("precision", "full", "8bit");
  args.alignment = options.choice("alignment", "bottom_right", "top_left");
  options.number("causal", args.causal);
  options.number("window", args.window_left);
  options.number("window", args.window_right);
  options.number("sink_tokens", args.sink_tokens);
  options.number("block_size", args.block_rows);
  options.number("block_size", args.block_columns);
  options.number("soft_cap", args.soft_cap);
  options.number("dropout_p", args.dropout);
  int64_t seed = 0;
  options.number("seed", seed);
  args.seed = static_cast<uint64_t>(seed);
  options.number("max_queries", args.max_queries);
  options.number("max_keys", args.max_keys);
}

// Results are sized from such a tensor before the library has seen it.
const tw_tensor& heads(const Array& array, const char* name) {
  if (array.view.rank != 4) {
    fail(PyExc_ValueError, "%s has %d axes; expected 4: [batch, heads, tokens, head size]", name,
         array.view.rank);
  }
  return array.view;
}

// A new array that is laid out like `tensor`: as [B, S, H, D] if that is a view of such an array.
Array allocate_like(Call& call, tw_tensor tensor, int64_t head_size) {
  tensor.shape[3] = head_size;
  return call.allocate(tensor, std::abs(tensor.strides[1]) < std::abs(tensor.strides[2]));
}

Array allocate_lse(Call& call, tw_tensor rows) {
  rows.dtype = TW_F32;
  rows.rank = 3;
  return call.allocate(rows);
}

// With pages, k's axis of tokens is one page long, and the first axis counts pages.
double operations(const tw_attention_args& args) {
  const double keys = element_count(*args.k) + element_count(*args.v);
  return std::max(element_count(*args.q), keys * static_cast<double>(args.q->shape[1]) *
                                              static_cast<double>(args.q->shape[2]));
}

// Packed attention leaves the rows of no sequence alone, and a new array must hold no stale memory.
// Attention to no keys writes zeros, and an lse of -infinity, in any library's array.
tw_status clear_results(tw_context context, const tw_attention_args& args) {
  tw_tensor k = *args.k;
  tw_tensor v = *args.v;
  k.shape[0] = v.shape[0] = args.q->shape[0];
  k.shape[2] = v.shape[2] = 0;
  tw_attention_args blind = tw_default_attention_args(args.q, &k, &v, args.out);
  blind.lse = args.lse;
  context.kernel = nullptr;
  return tw_attention(&context, &blind);
}

nb::object attention(nb::handle q, nb::handle k, nb::handle v, nb::tuple options,
                     const std::optional<std::string>& kernel, bool wants_lse, nb::handle new_k,
                     nb::handle new_v, nb::handle out) {
  Call call(q, "q", kernel);
  const bool appends = !new_k.is_none() || !new_v.is_none();
  const Array k_array = appends ? call.writable(k, "k") : call.input(k, "k");
  const Array v_array = appends ? call.writable(v, "v") : call.input(v, "v");
  const Array new_k_array = call.optional_input(new_k, "new_k");
  const Array new_v_array = call.optional_input(new_v, "new_v");

  tw_attention_args args = tw_default_attention_args(
      &heads(call.first(), "q"), &heads(k_array, "k"), &heads(v_array, "v"), nullptr);
  OptionReader reader(call, std::move(options));
  read_options(reader, args);
  args.new_k = new_k_array.get();
  args.new_v = new_v_array.get();

  const Array output =
      out.is_none() ? allocate_like(call, *args.q, args.v->shape[3]) : call.writable(out, "out");
  const Array lse = wants_lse ? allocate_lse(call, *args.q) : Array{};
  args.out = output.get();
  args.lse = lse.get();

  const bool clears = args.query_starts != nullptr && out.is_none();
  call.run(operations(args), [&](const tw_context* context) {
    const tw_status status = clears ? clear_results(*context, args) : TW_OK;
    return status == TW_OK ? tw_attention(context, &args) : status;
  });
  return nb::make_tuple(call.result(out, output), wants_lse ? call.result(lse) : nb::none());
}

nb::object attention_backward(nb::handle d_out, nb::handle d_lse, nb::handle out, nb::handle lse,
                              nb::handle q, nb::handle k, nb::handle v, nb::tuple options,
                              const std::optional<std::string>& kernel) {
  Call call(q, "q", kernel);
  const Array k_array = call.input(k, "k");
  const Array v_array = call.input(v, "v");
  const Array out_array = call.input(out, "out");
  const Array lse_array = call.input(lse, "lse");
  tw_attention_args forward = tw_default_attention_args(
      &heads(call.first(), "q"), &heads(k_array, "k"), &heads(v_array, "v"), out_array.get());
  OptionReader reader(call, std::move(options));
  read_options(reader, forward);
  forward.lse = lse_array.get();

  const Array d_out_array = call.input(d_out, "d_out");
  const Array d_lse_array = call.optional_input(d_lse, "d_lse");
  const Array d_q = allocate_like(call, *forward.q, forward.q->shape[3]);
  const Array d_k = allocate_like(call, *forward.k, forward.k->shape[3]);
  const Array d_v = allocate_like(call, *forward.v, forward.v->shape[3]);
  const tw_attention_backward_args args = {.struct_size = sizeof(tw_attention_backward_args),
                                           .forward = &forward,
                                           .d_out = d_out_array.get(),
                                           .d_lse = d_lse_array.get(),
                                           .d_q = d_q.get(),
                                           .d_k = d_k.get(),
                                           .d_v = d_v.get()};
  call.run(operations(forward),
           [&](const tw_context* context) { return tw_attention_backward(context, &args); });
  return nb::make_tuple(call.result(d_q), call.result(d_k), call.result(d_v));
}

nb::object merge_attention(nb::handle out_a, nb::handle lse_a, nb::handle out_b, nb::handle lse_b,
                           nb::handle out, nb::handle lse) {
  Call call(out_a, "out_a", std::nullopt);
  const tw_tensor& first = heads(call.first(), "out_a");
  const Array lse_a_array = call.input(lse_a, "lse_a");
  const Array out_b_array = call.input(out_b, "out_b");
  const Array lse_b_array = call.input(lse_b, "lse_b");
  const Array out_array =
      out.is_none() ? allocate_like(call, first, first.shape[3]) : call.writable(out, "out");
  const Array lse_array = lse.is_none() ? allocate_lse(call, first) : call.writable(lse, "lse");
  const tw_attention_merge_args args = {.struct_size = sizeof(tw_attention_merge_args),
                                        .out_a = &first,
                                        .lse_a = lse_a_array.get(),
                                        .out_b = out_b_array.get(),
                                        .lse_b = lse_b_array.get(),
                                        .out = out_array.get(),
                                        .lse = lse_array.get()};
  call.run(element_count(first),
           [&](const tw_context* context) { return tw_attention_merge(context, &args); });
  return nb::make_tuple(call.result(out, out_array), call.result(lse, lse_array));
}

}  // namespace

void bind_attention(nb::module_& module) {
  const auto any = [](const char* name) { return nb::arg(name).none(); };
  module.def("attention", attention, any("q"), any("k"), any("v"), nb::arg("options"),
             any("kernel"), nb::arg("wants_lse"), nb::arg("new_k") = nb::none(),
             nb::arg("new_v") = nb::none(), nb::arg("out") = nb::none());
  module.def("attention_backward", attention_backward, any("d_out"), any("d_lse"), any("out"),
             any("lse"), any("q"), any("k"), any("v"), nb::arg("options"), any("kernel"));
  module.def("merge_attention", merge_attention, any("out_a"), any("lse_a"), any("out_b"),
             any("lse_b"), nb::arg("out") = nb::none(), nb::arg("lse") = nb::none());
}

}  // namespace tw::python
