// Convolution and its gradients.
#include "tilewright/conv.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings.h"
#include "call.h"

namespace tw::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)
using Sizes = std::vector<int64_t>;
using Kernel = std::optional<std::string>;

// `steps` has the strides, the padding before and after, and the dilations, of each axis in turn.
tw_conv_args conv_args(const Array& x, const Array& weight, const Sizes& steps, int64_t groups) {
  tw_conv_args args = tw_default_conv_args(x.get(), weight.get(), nullptr);
  const std::array lists = {args.stride, args.padding_before, args.padding_after, args.dilation};
  const int64_t axes = x.view.rank - 2;
  if (axes > TW_MAX_CONV_AXES || std::ssize(steps) != axes * std::ssize(lists)) {
    fail(PyExc_ValueError, "x has %d axes; expected %d", x.view.rank,
         static_cast<int>(2 + steps.size() / lists.size()));
  }
  for (size_t index = 0; index < steps.size(); ++index) {
    lists.at(index % lists.size())[index / lists.size()] = steps[index];
  }
  args.groups = groups;
  return args;
}

double operations(const tw_tensor& out, const tw_tensor& weight) {
  return element_count(out) * element_count(weight) /
         static_cast<double>(std::max<int64_t>(weight.shape[0], 1));
}

// A dense array with the channels last, seen with them on axis 1.
Array allocate_channels_last(Call& call, nb::handle like, tw_tensor description) {
  std::rotate(description.shape + 1, description.shape + 2, description.shape + description.rank);
  Array array = call.allocate(description);
  for (int axis = description.rank - 1; axis > 1; --axis) {
    std::swap(array.view.shape[axis - 1], array.view.shape[axis]);
    std::swap(array.view.strides[axis - 1], array.view.strides[axis]);
    array.owner = library_of(like, "x").swap_axes(array.owner, axis - 1, axis);
  }
  return array;
}

nb::object conv(nb::handle x, nb::handle weight, nb::handle bias, const Sizes& steps,
                int64_t groups, const Kernel& kernel, nb::handle out) {
  Call call(x, "x", kernel);
  const Array weight_array = call.input(weight, "weight");
  const Array bias_array = call.optional_input(bias, "bias");
  tw_conv_args args = conv_args(call.first(), weight_array, steps, groups);
  args.bias = bias_array.get();
  tw_tensor description = {};
  check(tw_conv_output(&args, &description));
  const Array result = out.is_none() && description.strides[description.rank - 1] > 1
                           ? allocate_channels_last(call, x, description)
                           : call.output(out, nb::none(), description);
  args.out = result.get();
  call.run(operations(description, weight_array.view),
           [&](const tw_context* context) { return tw_conv(context, &args); });
  return call.result(out, result);
}

// As tw_conv_output decides it for a result.
bool has_channels_last(const tw_tensor& tensor) {
  int axis = tensor.rank - 1;
  while (axis > 1 && tensor.shape[axis] <= 1) {
    --axis;
  }
  return axis > 1 && tensor.shape[1] > 1 && tensor.strides[1] == 1 &&
         std::abs(tensor.strides[axis]) > 1;
}

// Returns the gradients of x, weight and bias that are `wanted`, each laid out as its array is.
nb::list conv_backward(nb::handle x, nb::handle weight, nb::handle bias, nb::handle d_out,
                       const Sizes& steps, int64_t groups, const Kernel& kernel,
                       const nb::sequence& wanted) {
  Call call(x, "x", kernel);
  const Array weight_array = call.input(weight, "weight");
  const Array d_out_array = call.input(d_out, "d_out");
  const tw_conv_args forward = conv_args(call.first(), weight_array, steps, groups);
  const auto gradient = [&](int index, const Array& input) {
    if (input.get() == nullptr || !nb::cast<bool>(wanted[index])) {
      return Array{};
    }
    return has_channels_last(input.view) ? allocate_channels_last(call, x, input.view)
                                         : call.allocate(input.view);
  };
  const std::array gradients = {gradient(0, call.first()), gradient(1, weight_array),
                                gradient(2, call.optional_input(bias, "bias"))};
  tw_conv_backward_args args = tw_default_conv_backward_args(&forward, d_out_array.get());
  args.d_x = gradients[0].get();
  args.d_weight = gradients[1].get();
  args.d_bias = gradients[2].get();
  call.run(operations(d_out_array.view, weight_array.view),
           [&](const tw_context* context) { return tw_conv_backward(context, &args); });
  nb::list results;
  for (const Array& each : gradients) {
    if (each.get() != nullptr) {
      results.append(call.result(each));
    }
  }
  return results;
}

// Of any array: one that offers DLPack alone has no attribute for it.
int rank_of(nb::handle array, const char* name) {
  return library_of(array, name).view(array, name, Access::read).view.rank;
}

}  // namespace

void bind_conv(nb::module_& module) {
  module.def("conv", conv, "x"_a.none(), "weight"_a.none(), "bias"_a.none(), "steps"_a, "groups"_a,
             "kernel"_a.none(), "out"_a = nb::none());
  module.def("conv_backward", conv_backward, "x"_a.none(), "weight"_a.none(), "bias"_a.none(),
             "d_out"_a.none(), "steps"_a, "groups"_a, "kernel"_a.none(), "wanted"_a);
  module.def("rank_of", rank_of, "array"_a.none(), "name"_a);
}

}  // namespace tw::python
