#include "tune/conv_case.h"

#include "core/device.h"
#include "core/error.h"

namespace tw::tune {
namespace {

int64_t entry(const Sizes& list, size_t axis, const ConvCase& problem, const char* name) {
  if (list.size() != 1 && list.size() != problem.size.size()) {
    fail(TW_ERROR_ARGUMENT, "{} has {} entries; expected 1, or one for each of {} axes", name,
         list.size(), problem.size.size());
  }
  return list[list.size() == 1 ? 0 : axis];
}

}  // namespace

tw_conv_args ConvCase::options() const {
  tw_conv_args args = tw_default_conv_args(nullptr, nullptr, nullptr);
  for (size_t axis = 0; axis < size.size(); ++axis) {
    args.stride[axis] = entry(stride, axis, *this, "stride");
    args.padding_before[axis] = entry(padding, axis, *this, "padding");
    args.padding_after[axis] =
        entry(padding_after.empty() ? padding : padding_after, axis, *this, "padding_after");
    args.dilation[axis] = entry(dilation, axis, *this, "dilation");
  }
  args.groups = groups;
  return args;
}

Sizes ConvCase::x_shape() const {
  Sizes shape = {batch, channels};
  shape.insert(shape.end(), size.begin(), size.end());
  return shape;
}

Sizes ConvCase::weight_shape() const {
  Sizes shape = {filters, channels / groups};
  for (size_t axis = 0; axis < size.size(); ++axis) {
    shape.push_back(entry(taps, axis, *this, "taps"));
  }
  return shape;
}

Sizes ConvCase::out_shape() const {
  float unread = 0;
  const tw_tensor x_view = dense_tensor(&unread, dtype, cpu_device, x_shape());
  const tw_tensor weight_view = dense_tensor(&unread, dtype, cpu_device, weight_shape());
  tw_conv_args args = options();
  args.x = &x_view;
  args.weight = &weight_view;
  tw_tensor view = {};
  require_ok(tw_conv_output(&args, &view));
  return {view.shape, view.shape + view.rank};
}

double ConvCase::operations() const {
  Sizes filter = weight_shape();
  filter[0] = 1;
  return 2 * element_count(out_shape()) * element_count(filter);
}

double ConvCase::bytes() const {
  return info(dtype).size *
         (element_count(x_shape()) + element_count(weight_shape()) + element_count(out_shape()));
}

std::string ConvCase::label() const {
  std::string text = fmt::format("{} {} o{} k{}", info(dtype).name, fmt::join(x_shape(), "x"),
                                 filters, fmt::join(taps, "x"));
  const auto add = [&](char letter, const Sizes& list, const Sizes& usual) {
    text += list == usual ? "" : fmt::format(" {}{}", letter, fmt::join(list, "x"));
  };
  add('s', stride, {1});
  add('p', padding, {0});
  add('q', padding_after, {});
  add('d', dilation, {1});
  add('g', {groups}, {1});
  return text + (bias ? " bias" : "") + (x.is_channels_last ? " last" : "");
}

ConvCase ConvCase::laid_out(const ConvLayout& all) const {
  ConvCase problem = *this;
  problem.x = problem.weight = problem.out = all;
  return problem;
}

}  // namespace tw::tune
