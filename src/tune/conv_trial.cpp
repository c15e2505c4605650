#include "tune/conv_trial.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "reference/conv.h"

namespace tw::tune {
namespace {

using enum ConvRole;
using reference::Index;

constexpr std::array all_roles = {x, weight, bias, d_out, out, d_x, d_weight, d_bias};

bool is_in(const ConvOutputs& outputs, ConvRole role) {
  return std::ranges::count(outputs, role) > 0;
}

ConvLayout layout_of(const ConvCase& problem, ConvRole role) {
  if (role == bias || role == d_bias) {
    return {.layout = {.step = problem.weight.layout.step, .offset = problem.weight.layout.offset}};
  }
  const bool is_out = role == out || role == d_out;
  ConvLayout chosen =
      is_out ? problem.out : (role == x || role == d_x ? problem.x : problem.weight);
  chosen.layout.repeated = role >= out ? 0 : chosen.layout.repeated;
  return chosen;
}

Sizes shape_of(const ConvCase& problem, ConvRole role) {
  if (role == bias || role == d_bias) {
    return {problem.filters};
  }
  if (role == out || role == d_out) {
    return problem.out_shape();
  }
  return role == x || role == d_x ? problem.x_shape() : problem.weight_shape();
}

// As for a matmul: each addition errs by a fraction of a partial sum, perhaps all the same way.
Expected expect(const reference::ConvElement& element, Values values) {
  const reference::Products& products = element.products;
  const bool is_exact =
      values == Values::small_integers && products.sum_of_magnitudes * f32_rounding < 1;
  const double partial_sum = std::abs(products.sum) + 3 * std::sqrt(products.sum_of_squares);
  const double roundings = static_cast<double>(element.terms) / 2 + 8;
  return {products.sum, is_exact ? 0 : roundings * f32_rounding * partial_sum};
}

reference::ConvElement element_of(const ConvCall& call, ConvRole output, const Index& index) {
  const tw_conv_args forward = call.forward();
  const tw_conv_backward_args backward = tw_default_conv_backward_args(&forward, &call[d_out]);
  switch (output) {
    case d_x:
      return reference::conv_d_x(backward, index);
    case d_weight:
      return reference::conv_d_weight(backward, index);
    case d_bias:
      return reference::conv_d_bias(backward, index);
    default:
      return reference::conv_out(forward, index);
  }
}

}  // namespace

const char* role_name(ConvRole role) {
  constexpr std::array names = {"x", "weight", "bias", "d_out", "out", "d_x", "d_weight", "d_bias"};
  return names[static_cast<size_t>(role)];
}

tw_conv_args ConvCall::forward() const {
  tw_conv_args args = options;
  args.x = &(*this)[x];
  args.weight = &(*this)[weight];
  args.bias = has_bias ? &(*this)[bias] : nullptr;
  args.out = &(*this)[out];
  return args;
}

tw_status ConvCall::run(const tw_context& context, const ConvOutputs& outputs) const {
  const tw_conv_args args = forward();
  if (is_in(outputs, out)) {
    return tw_conv(&context, &args);
  }
  const auto wanted = [&](ConvRole role) {
    return is_in(outputs, role) ? &(*this)[role] : nullptr;
  };
  tw_conv_backward_args backward = tw_default_conv_backward_args(&args, &(*this)[d_out]);
  backward.d_x = wanted(d_x);
  backward.d_weight = wanted(d_weight);
  backward.d_bias = wanted(d_bias);
  return tw_conv_backward(&context, &backward);
}

ConvTrial::ConvTrial(tw_device device, const ConvCase& problem, int copies) : problem_(problem) {
  for (const ConvRole role : all_roles) {
    Sizes shape = shape_of(problem, role);
    if (is_channels_last(role)) {
      std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
    }
    const DType dtype =
        role >= out || role == bias ? problem.out_dtype.value_or(problem.dtype) : problem.dtype;
    operands_.emplace_back(device, dtype, shape, layout_of(problem, role).layout, copies);
    if (role < out) {
      operands_.back().fill(problem.values, operands_.size());
    }
    operands_.back().upload();
  }
}

bool ConvTrial::is_channels_last(ConvRole role) const {
  return layout_of(problem_, role).is_channels_last;
}

ConvCall ConvTrial::call_of(const std::function<tw_tensor(const Operand&)>& view_of) const {
  ConvCall call = {problem_.options(), problem_.bias, {}};
  for (const ConvRole role : all_roles) {
    tw_tensor& view = call[role] = view_of(operands_[static_cast<size_t>(role)]);
    if (is_channels_last(role)) {
      std::rotate(view.shape + 1, view.shape + view.rank - 1, view.shape + view.rank);
      std::rotate(view.strides + 1, view.strides + view.rank - 1, view.strides + view.rank);
    }
  }
  return call;
}

ConvCall ConvTrial::call(int copy) const {
  return call_of([&](const Operand& operand) { return operand.on_device(copy); });
}

void ConvTrial::reset() {
  for (const ConvRole role : all_roles) {
    if (role >= out) {
      (*this)[role].poison();
    }
    (*this)[role].upload();
  }
}

Verdict ConvTrial::check_one(ConvRole output, double terms) {
  Operand& result = (*this)[output];
  result.download();
  const ConvCall on_host = call_of(&Operand::on_host);
  const auto oracle = [&](Index index) {
    if (is_channels_last(output)) {
      std::rotate(index.begin(), index.begin() + 1, index.begin() + on_host[output].rank - 1);
    }
    return expect(element_of(on_host, output, index), problem_.values);
  };
  const double all_terms =
      output == d_bias ? element_count(problem_.out_shape()) : problem_.operations() / 2;
  const double share = std::min(terms / std::max(all_terms, 1.0), 1.0);
  const double samples = std::max(share * element_count(shape_of(problem_, output)), 16.0);
  Verdict verdict = check_output(result, oracle, static_cast<int64_t>(samples));
  if (!verdict.passed()) {
    verdict.failure = fmt::format("in {}, as it lies: {}", role_name(output), verdict.failure);
  }
  return verdict;
}

Verdict ConvTrial::check(const ConvOutputs& outputs, double terms) {
  Verdict all;
  for (const ConvRole output : outputs) {
    const Verdict verdict = check_one(output, terms);
    all.failure = all.passed() ? verdict.failure : all.failure;
    all.checked += verdict.checked;
    all.relative_error = std::max(all.relative_error, verdict.relative_error);
  }
  return all;
}

bool ConvTrial::is_unchanged_but_for(const ConvOutputs& outputs) const {
  return std::ranges::all_of(all_roles, [&](ConvRole role) {
    return is_in(outputs, role) || operands_[static_cast<size_t>(role)].matches_device();
  });
}

}  // namespace tw::tune
