#include "reference/quantize_rows.h"

#include <algorithm>

#include "common/formats.h"

namespace tw::reference {
namespace {

double largest_of(int32_t dtype) {
  return with_any_type(dtype == TW_E2M1_X2 ? DType::e2m1 : DType{dtype},
                       []<class T>(T) { return widen<double>(narrow<T>(HUGE_VAL)); });
}

Bounded between(double a, double b) {
  return {(a + b) / 2, std::abs(a - b) / 2};
}

// For a function that never falls.
template <class Function>
Bounded apply(Bounded number, const Function& function) {
  return between(function(number.value - number.error), function(number.value + number.error));
}

double power_below(double value) {
  return value > 0 ? std::ldexp(1, std::ilogb(value)) : 0;
}

double power_above(double value) {
  return power_below(value) == value ? value : 2 * power_below(value);
}

}  // namespace

QuantizedRows::QuantizedRows(const tw_quantize_rows_args& args)
    : args_(args), highest_(args.highest != 0 ? args.highest : largest_of(args.out->dtype)) {
  if (args.norm != nullptr) {
    tw_norm_args norm = *args.norm;
    norm.x = args.x;
    norm_.emplace(norm, args.is_layer_norm != 0);
  }
}

Bounded QuantizedRows::source(const Index& index) {
  if (norm_) {
    return norm_->out(index);
  }
  if (args_.up == nullptr && args_.activation == TW_ACTIVATION_NONE) {
    return reference::element(args_.x, index);
  }
  return gate_out({sizeof(tw_gate_args), args_.x, args_.up, nullptr, args_.activation}, index);
}

Bounded QuantizedRows::outer_scale(const Index& index) const {
  const Bounded given = reference::element(args_.tensor_scale, index, 1);
  return args_.tensor_scale_use == TW_TENSOR_SCALE_INVERSE ? power(given, -1) : given;
}

template <class Place>
Bounded QuantizedRows::peak(int64_t count, const Place& place) {
  double least = static_cast<float>(args_.least_peak);
  double most = least;
  for (int64_t ordinal = 0; ordinal < count; ++ordinal) {
    const Bounded value = source(place(ordinal));
    least = std::max(least, std::abs(value.value) - value.error);
    most = std::max(most, std::abs(value.value) + value.error);
  }
  return between(least, most);
}

Bounded QuantizedRows::tensor_scale() {
  const Bounded all =
      peak(element_count(*args_.x), [&](int64_t ordinal) { return unravel(*args_.x, ordinal); });
  const double covered = highest_ * (args_.scales != nullptr ? largest_of(TW_E4M3) : 1);
  return apply(all * rounded(1 / covered), [](double scale) { return std::max(scale, 0x1p-126); });
}

Bounded QuantizedRows::scale(const Index& index) {
  const int64_t columns = size_from_end(*args_.x, 0);
  const int64_t group = args_.group > 0 ? args_.group : columns;
  const int64_t first = index[0] * group;
  const Bounded size = peak(std::min(group, columns - first),
                            [&](int64_t column) { return in_column(index, first + column); });
  const bool is_ocp = args_.scale_rounding == TW_SCALE_OCP;
  Bounded ratio =
      is_ocp ? apply(size, [&](double value) { return power_below(value) / power_below(highest_); })
             : size * rounded(1 / highest_);
  if (args_.tensor_scale != nullptr) {
    ratio = ratio * power(outer_scale(index), -1);
  }
  const bool is_power = args_.scale_rounding != TW_SCALE_NEAREST || args_.scales->dtype == TW_E8M0;
  return apply(ratio, [&](double value) {
    value = std::max(value, args_.scales->dtype == TW_E4M3 ? 0x1p-9 : 0x1p-126);
    return is_power ? power_above(value) : value;
  });
}

Bounded QuantizedRows::element(const Index& index) {
  const Index group = in_column(index, args_.group > 0 ? index[0] / args_.group : 0);
  const Bounded step = reference::element(args_.scales, group, 1) * outer_scale(index);
  return apply(source(index) * power(step, -1), [&](double value) {
    return args_.highest != 0 ? std::clamp(value, args_.lowest, args_.highest) : value;
  });
}

Bounded QuantizedRows::pair(const Index& index) {
  double least = 0;
  double most = 0;
  for (const int half : {0, 1}) {
    const Bounded value = element(in_column(index, 2 * index[0] + half));
    const auto bits = [&](double number) {
      return narrow<SmallFloat<DType::e2m1>>(number).bits << 4 * half;
    };
    least += std::min(bits(value.value - value.error), bits(value.value + value.error));
    most += std::max(bits(value.value - value.error), bits(value.value + value.error));
  }
  return between(least, most);
}

}  // namespace tw::reference
