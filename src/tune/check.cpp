#include "tune/check.h"

#include "core/format.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace tw::tune {
namespace {

using reference::Index;

double round_to(DType dtype, double value) {
  return with_any_type(dtype, [&]<class T>(T) { return widen<double>(narrow<T>(value)); });
}

bool accepts(const Expected& expected, DType dtype, double found) {
  if (!std::isfinite(expected.value)) {
    const double rounded = round_to(dtype, expected.value);
    return std::isnan(rounded) ? std::isnan(found) : found == rounded;
  }
  // An activation can turn an infinite sum, with its infinite tolerance, into an exact 0.
  const double tolerance = std::isfinite(expected.tolerance) ? expected.tolerance : 0;
  return found >= round_to(dtype, expected.value - tolerance) &&
         found <= round_to(dtype, expected.value + tolerance);
}

// Compares elements until one is wrong.
class Comparison {
 public:
  Comparison(const tw_tensor& out, std::string_view name, const Oracle& oracle)
      : out_(out), name_(name), oracle_(oracle) {}

  void add(const Index& index) {
    if (!verdict_.passed()) {
      return;
    }
    const Expected expected = oracle_(index);
    const double found = reference::load(out_, index);
    ++verdict_.checked;
    if (std::isfinite(found - expected.value)) {
      squared_error_ += (found - expected.value) * (found - expected.value);
      squared_value_ += expected.value * expected.value;
    }
    if (!accepts(expected, DType{out_.dtype}, found)) {
      verdict_.failure = fmt::format("{}[{}] is {}; expected {} within {:.2g} before rounding",
                                     name_, fmt::join(index.rend() - out_.rank, index.rend(), ", "),
                                     found, expected.value, expected.tolerance);
    }
  }

  [[nodiscard]] Verdict verdict() const {
    Verdict verdict = verdict_;
    verdict.relative_error = squared_value_ > 0 ? std::sqrt(squared_error_ / squared_value_) : 0;
    return verdict;
  }

 private:
  const tw_tensor& out_;
  std::string_view name_;
  const Oracle& oracle_;
  Verdict verdict_;
  double squared_error_ = 0;
  double squared_value_ = 0;
};

Index draw_index(const tw_tensor& out, Random& random) {
  Index index = {};
  for (int axis = 0; axis < out.rank; ++axis) {
    index[axis] = draw_position(reference::size_from_end(out, axis), random);
  }
  return index;
}

// An element that was never written, or was made from poison, shows without the reference.
template <class T>
void add_suspects(const tw_tensor& out, std::byte poison_byte, Comparison& comparison) {
  T poison = {};
  std::memset(&poison, static_cast<int>(poison_byte), sizeof(T));
  const auto poison_value = widen<float>(poison);
  const int64_t count = reference::element_count(out);
  const int64_t length = reference::size_from_end(out, 0);
  const int64_t stride = reference::stride_from_end(out, 0);
  for (int64_t start = 0; start < count; start += length) {
    Index index = reference::unravel(out, start);
    const T* row = static_cast<const T*>(out.data) + reference::offset(out, index);
    for (int64_t column = 0; column < length; ++column) {
      const auto value = widen<float>(row[column * stride]);
      if (!std::isfinite(value) || value == poison_value) {
        index[0] = column;
        comparison.add(index);
      }
    }
  }
}

}  // namespace

int64_t draw_position(int64_t size, Random& random) {
  return random.between(random.one_in(4) ? std::max<int64_t>(size - 4, 0) : 0, size - 1);
}

Verdict check_output(const Operand& out, std::string_view name, const Oracle& oracle,
                     const std::vector<Index>& sample) {
  if (!out.gaps_hold_poison()) {
    return {.failure = fmt::format("memory next to {}'s elements was written", name)};
  }
  const tw_tensor view = out.on_host();
  Comparison comparison(view, name, oracle);
  if (std::ssize(sample) < reference::element_count(view)) {
    with_any_type(DType{view.dtype},
                  [&]<class T>(T) { add_suspects<T>(view, out.poison_byte(), comparison); });
  }
  for (const Index& index : sample) {
    comparison.add(index);
  }
  return comparison.verdict();
}

Verdict check_output(const Operand& out, const Oracle& oracle, int64_t samples) {
  const tw_tensor view = out.on_host();
  const int64_t count = reference::element_count(view);
  Random random(count);
  std::vector<Index> sample(std::min(count, samples));
  for (int64_t ordinal = 0; ordinal < std::ssize(sample); ++ordinal) {
    sample[ordinal] =
        count <= samples ? reference::unravel(view, ordinal) : draw_index(view, random);
  }
  return check_output(out, "out", oracle, sample);
}

}  // namespace tw::tune
