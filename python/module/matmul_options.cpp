#include "matmul_options.h"

#include <nanobind/stl/vector.h>

#include <algorithm>
#include <string_view>

#include "choices.h"

namespace tw::python {
namespace {

using Args = tw_matmul_args;

struct ArrayOption {
  std::string_view name;
  const tw_tensor* Args::*field;
  Access access = Access::read;
};

constexpr auto array_options = std::to_array<ArrayOption>({
    {"scale_a", &Args::scale_a},
    {"scale_b", &Args::scale_b},
    {"zero_a", &Args::zero_a},
    {"zero_b", &Args::zero_b},
    {"positions_a", &Args::positions_a},
    {"positions_b", &Args::positions_b},
    {"scale", &Args::scale},
    {"scale_c", &Args::scale_c},
    {"scale_out", &Args::scale_out},
    {"rounding_seed", &Args::rounding_seed},
    {"group_ends", &Args::group_ends},
    {"group_rows", &Args::group_rows},
    {"gradient_at", &Args::pre_activation},
    {"pre_activation", &Args::pre_activation, Access::write},
    {"amax", &Args::amax, Access::write},
    {"bias_gradient", &Args::bias_gradient, Access::write},
});

// NumPy would convert a complex number by dropping its imaginary part.
double real_number(nb::handle number, const char* name) {
  const bool is_complex = !PyFloat_Check(number.ptr()) &&
                          nb::hasattr(nb::getattr(number, "dtype", nb::none()), "kind") &&
                          number.attr("dtype").attr("kind").equal(nb::str("c"));
  double value = 0;
  if (is_complex || !nb::try_cast(number, value)) {
    fail(PyExc_TypeError, "%s is %R; expected a real number", name, number.ptr());
  }
  return value;
}

}  // namespace

void read_factors(nb::handle alpha, nb::handle beta, Args& args) {
  args.alpha = real_number(alpha, "alpha");
  args.beta = beta.is_none() ? (args.c == nullptr ? 0 : 1) : real_number(beta, "beta");
}

void read_activation(nb::handle name, Args& args) {
  // In the order of tw_activation.
  constexpr std::array names = {"relu",    "gelu",       "gelu_tanh",    "silu",
                                "abs",     "leaky_relu", "clipped_relu", "clamp",
                                "sigmoid", "tanh",       "scaled_gelu",  "swish"};
  args.activation = parse_choice(name, "activation", names);
  auto& [p, q] = args.activation_arguments;
  if (args.activation == TW_ACTIVATION_LEAKY_RELU) {
    p = 0.01;
  } else if (args.activation == TW_ACTIVATION_CLIPPED_RELU) {
    p = 0;
    q = 6;
  } else if (args.activation == TW_ACTIVATION_CLAMP) {
    p = -1;
  }
}

MatmulOptions::MatmulOptions(Call& call, const nb::dict& options, Args& args) {
  for (const auto [name, value] : options) {
    read(call, nb::cast<nb::str>(name).c_str(), value, args);
  }
  const auto require = [&](const char* name, bool has_effect, const char* expected) {
    if (!has_effect && options.contains(name) && !options[name].is_none()) {
      fail(PyExc_ValueError, "%s is given, and would do nothing; expected %s", name, expected);
    }
  };
  require("activation_arguments",
          args.activation > TW_ACTIVATION_ABS && args.activation != TW_ACTIVATION_SIGMOID,
          "an activation that has arguments");
  require("bias_source", args.bias_gradient != nullptr, "bias_gradient");
  require("scale_c", args.c != nullptr, "c");
}

void MatmulOptions::read(Call& call, const char* name, nb::handle value, Args& args) {
  const std::string_view key = name;
  const auto array = std::ranges::find(array_options, key, &ArrayOption::name);
  constexpr std::array<std::string_view, 5> others = {"precision", "bias_source",
                                                      "activation_arguments", "a_dtype", "b_dtype"};
  if (array == array_options.end() && std::ranges::count(others, key) == 0) {
    fail(PyExc_TypeError, "matmul() got an unexpected keyword argument '%s'", name);
  }
  if (value.is_none()) {
    return;
  }
  if (array != array_options.end()) {
    if (args.*array->field != nullptr) {
      fail(PyExc_ValueError, "both gradient_at and pre_activation are given; expected one");
    }
    const bool reads = array->access == Access::read;
    args.*array->field =
        arrays_.emplace_back(reads ? call.input(value, name) : call.writable(value, name)).get();
    args.is_gradient |= key == "gradient_at" ? 1 : 0;
  } else if (key == "precision") {
    args.precision = parse_choice(value, name, std::array{"full", "tf32", "fast_fp8"}) - 1;
  } else if (key == "bias_source") {
    args.bias_source =
        parse_choice(value, name,
                     std::array{"columns_of_out", "rows_of_out", "rows_of_a", "columns_of_b"}) -
        1;
  } else if (key == "activation_arguments") {
    std::vector<double> numbers;
    if (!nb::try_cast(value, numbers) || numbers.size() > 2) {
      fail(PyExc_TypeError, "%s is %R; expected one or two numbers", name, value.ptr());
    }
    std::ranges::copy(numbers, args.activation_arguments);
  } else {
    const tw_tensor*& operand = key == "a_dtype" ? args.a : args.b;
    operand = retyped(operand, name, value);
  }
}

// For the types that an array library lacks.
const tw_tensor* MatmulOptions::retyped(const tw_tensor* operand, const char* name,
                                        nb::handle dtype) {
  const tw_dtype wanted = parse_dtype(dtype, name);
  if (operand == nullptr || tw_dtype_size(operand->dtype) != 1 || tw_dtype_size(wanted) != 1) {
    fail(PyExc_TypeError, "%s is %R; expected a type of one byte, for an array of bytes", name,
         dtype.ptr());
  }
  tw_tensor& view = arrays_.emplace_back(Array{*operand, {}}).view;
  view.dtype = wanted;
  return &view;
}

}  // namespace tw::python
