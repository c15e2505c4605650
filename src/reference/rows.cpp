#include "reference/rows.h"

#include <algorithm>

#include "reference/activations.h"

namespace tw::reference {
namespace {

// Kernels keep an activation within a few roundings of its argument, not of its value.
Bounded activated(const tw_gate_args& args, const Index& index) {
  const double x = load(*args.gate, index);
  return {activate(static_cast<tw_activation>(args.activation), x),
          8 * Bounded::rounding * std::abs(x)};
}

// By differences, so that it shares no formula with the kernels. ReLU's is 0 at 0.
Bounded slope(const tw_gate_args& args, const Index& index) {
  const auto activation = static_cast<tw_activation>(args.activation);
  const double x = load(*args.gate, index);
  if (activation == TW_ACTIVATION_RELU) {
    return {x > 0 ? 1.0 : 0.0};
  }
  const double step = 1e-5 * (1 + std::abs(x));
  return {(activate(activation, x + step) - activate(activation, x - step)) / (2 * step),
          8 * Bounded::rounding * (1 + std::min(x * x, 36.0))};
}

}  // namespace

Bounded element(const tw_tensor* tensor, const Index& index, double otherwise) {
  return {tensor == nullptr ? otherwise : load(*tensor, index)};
}

Index in_column(Index index, int64_t column) {
  index[0] = column;
  return index;
}

Index row_of(const Index& index) {
  Index row = {};
  std::copy(index.begin() + 1, index.end(), row.begin());
  return row;
}

template <class Term>
Bounded NormRows::row_mean(const Index& index, const Term& term) {
  const int64_t count = size_from_end(*args_.x, 0);
  return sum_over(count, [&](int64_t column) { return term(in_column(index, column)); }) *
         rounded(1 / static_cast<double>(count));
}

Bounded NormRows::sum(const Index& index) const {
  const Bounded x = element(args_.x, index);
  return args_.residual == nullptr ? x : x + element(args_.residual, index);
}

Bounded NormRows::mean(const Index& index) {
  const auto find = [&] { return row_mean(index, [&](const Index& at) { return sum(at); }); };
  return centres_ ? means_(index, find) : Bounded{};
}

Bounded NormRows::rstd(const Index& index) {
  return rstds_(index, [&] {
    const Bounded centre = mean(index);
    const Bounded variance = row_mean(index, [&](const Index& at) {
      const Bounded centred = sum(at) - centre;
      return centred * centred;
    });
    return power(variance + rounded(args_.epsilon), -0.5);
  });
}

Bounded NormRows::normal(const Index& index) {
  return (sum(index) - mean(index)) * rstd(index);
}

Bounded NormRows::weight(const Index& index) const {
  return element(args_.weight, index, 1) + rounded(args_.weight_offset);
}

Bounded NormRows::gain(const Index& index) const {
  return Bounded{1} + element(args_.scale, index);
}

Bounded NormRows::out(const Index& index) {
  return (normal(index) * weight(index) + element(args_.bias, index)) * gain(index) +
         element(args_.shift, index);
}

Bounded NormRows::d_x(const tw_norm_backward_args& backward, const Index& index) {
  const auto d_normal = [&](const Index& at) {
    return element(backward.d_out, at) * gain(at) * weight(at);
  };
  const auto [along_ones, along_row] = projections_(index, [&] {
    return std::pair(centres_ ? row_mean(index, d_normal) : Bounded{},
                     row_mean(index, [&](const Index& at) { return d_normal(at) * normal(at); }));
  });
  return (d_normal(index) - along_ones - normal(index) * along_row) * rstd(index) +
         element(backward.d_sum, index);
}

Bounded NormRows::gradient(const tw_norm_backward_args& backward, const tw_tensor* input,
                           const Index& index) {
  tw_tensor summed = *args_.x;  // has x's sizes along the axes where `input` is broadcast
  for (int axis = 0; axis < summed.rank; ++axis) {
    summed.shape[summed.rank - 1 - axis] =
        size_from_end(*input, axis) == 1 ? size_from_end(*args_.x, axis) : 1;
  }
  return sum_over(element_count(summed), [&](int64_t ordinal) {
    Index at = unravel(summed, ordinal);
    std::ranges::transform(at, index, at.begin(), std::plus());
    const Bounded d_out = element(backward.d_out, at);
    if (input == args_.scale) {
      return d_out * (normal(at) * weight(at) + element(args_.bias, at));
    }
    if (input == args_.shift) {
      return d_out;
    }
    return input == args_.weight ? d_out * gain(at) * normal(at) : d_out * gain(at);
  });
}

Bounded gate_out(const tw_gate_args& args, const Index& index) {
  return activated(args, index) * element(args.up, index, 1);
}

Bounded gate_d_gate(const tw_gate_backward_args& args, const Index& index) {
  return element(args.d_out, index) * element(args.forward->up, index) *
         slope(*args.forward, index);
}

Bounded gate_d_up(const tw_gate_backward_args& args, const Index& index) {
  return element(args.d_out, index) * activated(*args.forward, index);
}

Bounded SoftmaxRows::out(const tw_softmax_args& args, const Index& index) {
  const int64_t count = size_from_end(*args.x, 0);
  const auto x = [&](int64_t column) { return element(args.x, in_column(index, column)); };
  const auto [peak, sum] = peaks_and_sums_(index, [&] {
    Bounded largest = x(0);
    for (int64_t column = 1; column < count; ++column) {
      largest.value = std::max(largest.value, x(column).value);
    }
    return std::pair(
        largest, sum_over(count, [&](int64_t column) { return exponential(x(column) - largest); }));
  });
  return exponential(x(index[0]) - peak) * power(sum, -1);
}

Bounded SoftmaxRows::d_x(const tw_softmax_backward_args& args, const Index& index) {
  const Bounded mean = means_(index, [&] {
    return sum_over(size_from_end(*args.out, 0), [&](int64_t column) {
      const Index at = in_column(index, column);
      return element(args.out, at) * element(args.d_out, at);
    });
  });
  return element(args.out, index) * (element(args.d_out, index) - mean);
}

Bounded rope_element(const tw_rope_args& args, const tw_tensor* x, const Index& index) {
  tw_norm_args norm = {};
  norm.x = x;
  norm.weight = x == args.q ? args.q_norm_weight : args.k_norm_weight;
  norm.epsilon = args.epsilon;
  NormRows normed(norm, false);
  const auto input = [&](int64_t column) {
    const Index at = in_column(index, column);
    return norm.weight == nullptr ? element(x, at) : normed.out(at);
  };
  const int64_t column = index[0];
  const int64_t pairs = size_from_end(args.cos == nullptr ? *args.frequencies : *args.cos, 0);
  if (column >= 2 * pairs) {
    return input(column);
  }
  const int64_t pair = args.is_interleaved ? column / 2 : column % pairs;
  const int64_t first = args.is_interleaved ? 2 * pair : pair;
  const int64_t second = first + (args.is_interleaved ? 1 : pairs);
  const auto position = static_cast<int64_t>(element(args.positions, row_of(index)).value);
  const Index entry = args.positions == nullptr ? in_column(index, pair) : Index{pair, position};
  Bounded cosine = element(args.cos, entry);
  Bounded sine = element(args.sin, entry);
  if (args.cos == nullptr) {
    const double angle =
        static_cast<float>(position) * static_cast<float>(load(*args.frequencies, {pair}));
    const double error = std::abs(angle) <= 0x1p24 ? 2e-7 : 2e-5;
    cosine = {std::cos(angle), error};
    sine = {std::sin(angle), error};
  }
  cosine = cosine * rounded(args.magnitude);
  sine = sine * rounded(args.is_inverse ? -args.magnitude : args.magnitude);
  return column == first ? input(first) * cosine - input(second) * sine
                         : input(second) * cosine + input(first) * sine;
}

}  // namespace tw::reference
