#include "reference/conv.h"

#include <cmath>
#include <optional>

namespace tw::reference {
namespace {

// An Index counts from the last axis, so the spatial ones come first, then channels, then N or O.
int spatial_axes(const tw_conv_args& args) {
  return args.x->rank - 2;
}

Index with_leading(const tw_conv_args& args, Index place, int64_t first, int64_t channel) {
  place[spatial_axes(args)] = channel;
  place[spatial_axes(args) + 1] = first;
  return place;
}

// Calls visit(index) for each element of `tensor` whose index on `fixed_axis` is `fixed`.
template <class Visit>
void for_each_with(tw_tensor tensor, int fixed_axis, int64_t fixed, Visit visit) {
  tensor.shape[fixed_axis] = 1;
  const int64_t count = element_count(tensor);
  for (int64_t ordinal = 0; ordinal < count; ++ordinal) {
    Index index = unravel(tensor, ordinal);
    index[tensor.rank - 1 - fixed_axis] = fixed;
    visit(index);
  }
}

// The element of x that a weight meets for an element of out, unless it is padding.
std::optional<Index> input_of(const tw_conv_args& args, const Index& out, const Index& weight) {
  const int axes = spatial_axes(args);
  Index place = {};
  for (int from_end = 0; from_end < axes; ++from_end) {
    const int axis = axes - 1 - from_end;
    place[from_end] = out[from_end] * args.stride[axis] + weight[from_end] * args.dilation[axis] -
                      args.padding_before[axis];
    if (place[from_end] < 0 || place[from_end] >= args.x->shape[2 + axis]) {
      return std::nullopt;
    }
  }
  const int64_t group = out[axes] / (args.weight->shape[0] / args.groups);
  return with_leading(args, place, out[axes + 1], group * args.weight->shape[1] + weight[axes]);
}

// The reverse: the place of out, if any, for which a tap meets this place of x.
std::optional<Index> output_of(const tw_conv_backward_args& args, const Index& x,
                               const Index& tap) {
  const tw_conv_args& forward = *args.forward;
  const int axes = spatial_axes(forward);
  Index place = {};
  for (int from_end = 0; from_end < axes; ++from_end) {
    const int axis = axes - 1 - from_end;
    const int64_t start =
        x[from_end] + forward.padding_before[axis] - tap[from_end] * forward.dilation[axis];
    place[from_end] = start / forward.stride[axis];
    if (start < 0 || start % forward.stride[axis] != 0 ||
        place[from_end] >= args.d_out->shape[2 + axis]) {
      return std::nullopt;
    }
  }
  return place;
}

void add(ConvElement& element, double term) {
  element.products.sum += term;
  element.products.sum_of_magnitudes += std::abs(term);
  element.products.sum_of_squares += term * term;
  ++element.terms;
}

}  // namespace

ConvElement conv_out(const tw_conv_args& args, const Index& index) {
  const int64_t filter = index[spatial_axes(args)];
  ConvElement element;
  if (args.bias != nullptr) {
    add(element, load(*args.bias, {filter}));
  }
  for_each_with(*args.weight, 0, filter, [&](const Index& weight) {
    if (const std::optional<Index> x = input_of(args, index, weight)) {
      add(element, load(*args.weight, weight) * load(*args.x, *x));
    }
  });
  return element;
}

ConvElement conv_d_x(const tw_conv_backward_args& args, const Index& index) {
  const tw_conv_args& forward = *args.forward;
  const int axes = spatial_axes(forward);
  tw_tensor group = *forward.weight;
  group.shape[0] /= forward.groups;
  const int64_t first_filter = index[axes] / group.shape[1] * group.shape[0];
  ConvElement element;
  for_each_with(group, 1, index[axes] % group.shape[1], [&](Index weight) {
    weight[axes + 1] += first_filter;
    if (const std::optional<Index> place = output_of(args, index, weight)) {
      const Index out = with_leading(forward, *place, index[axes + 1], weight[axes + 1]);
      add(element, load(*forward.weight, weight) * load(*args.d_out, out));
    }
  });
  return element;
}

ConvElement conv_d_weight(const tw_conv_backward_args& args, const Index& index) {
  const tw_conv_args& forward = *args.forward;
  ConvElement element;
  for_each_with(*args.d_out, 1, index[spatial_axes(forward) + 1], [&](const Index& out) {
    if (const std::optional<Index> x = input_of(forward, out, index)) {
      add(element, load(*args.d_out, out) * load(*forward.x, *x));
    }
  });
  return element;
}

ConvElement conv_d_bias(const tw_conv_backward_args& args, const Index& index) {
  ConvElement element;
  for_each_with(*args.d_out, 1, index[0],
                [&](const Index& out) { add(element, load(*args.d_out, out)); });
  return element;
}

}  // namespace tw::reference
