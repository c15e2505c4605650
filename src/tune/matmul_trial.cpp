#include "tune/matmul_trial.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tune/matmul_tolerance.h"
#include "tune/text.h"

namespace tw::tune {
namespace {

using reference::Index;
using Args = tw_matmul_args;

constexpr int64_t min_samples = 256;

// The matrices that a bias gradient sums, and the axis that it sums over.
std::pair<const tw_tensor*, int> summed(const Args& args) {
  const int source = args.bias_source;
  return {std::array{args.out, args.out, args.a, args.b}.at(source),
          source == TW_ROWS_OF_OUT || source == TW_ROWS_OF_A ? 0 : 1};
}

Expected line_sum(const Args& args, const Index& line) {
  const auto [matrices, axis] = summed(args);
  Index index = {};
  std::copy(line.begin() + 1, line.end() - 1, index.begin() + 2);
  index[1 - axis] = line[0];
  const int64_t count = reference::size_from_end(*matrices, axis);
  double sum = 0;
  double magnitudes = 0;
  for (; index[axis] < count; ++index[axis]) {
    sum += reference::load(*matrices, index);
    magnitudes += std::abs(reference::load(*matrices, index));
  }
  return {sum, static_cast<double>(count) * f32_rounding * magnitudes};
}

// No sample would find the one that gave amax, but rounding keeps it among the largest stored.
std::vector<Index> largest_outputs(const Args& args) {
  const tw_tensor& out = *args.out;
  const int64_t count = reference::element_count(out);
  const auto size_at = [&](int64_t ordinal) {
    return std::abs(reference::load(out, reference::unravel(out, ordinal)));
  };
  double largest = 0;
  for (int64_t ordinal = 0; ordinal < count; ++ordinal) {
    largest = std::max(largest, size_at(ordinal));
  }
  const TypeInfo& type = info(DType{out.dtype});
  const double slack = args.rounding_seed != nullptr ? std::exp2(2 - type.precision) : 0;
  const double least = type.is_any_float() ? largest * (1 - slack) : largest - 2;
  // Rows outside the groups hold poison, which in an integer type looks like a large number.
  const bool has_groups = args.group_ends != nullptr || args.group_rows != nullptr;
  std::vector<Index> places;
  for (int64_t ordinal = 0; ordinal < count; ++ordinal) {
    if (has_groups || !(size_at(ordinal) < least)) {
      places.push_back(reference::unravel(out, ordinal));
    }
  }
  return places;
}

}  // namespace

tw_matmul_args MatmulCall::args() const {
  tw_matmul_args args = options;
  args.a = &a;
  args.b = args.packed_b == nullptr ? &b : nullptr;
  args.out = &out;
  args.c = c ? &*c : nullptr;
  args.bias = bias ? &*bias : nullptr;
  for (const auto& [field, view] : others) {
    args.*field = &view;
  }
  return args;
}

void MatmulCall::run(const tw_context& context) const {
  const tw_matmul_args arguments = args();
  require_ok(tw_matmul(&context, &arguments));
}

MatmulTrial::MatmulTrial(const tw_context& context, const MatmulCase& the_problem, int copies)
    : problem(the_problem),
      a(context.device, problem.dtype, problem.a_shape(), problem.a, copies),
      b(context.device, problem.b_type(), problem.b_shape(), problem.b, copies),
      out(context.device, problem.output_type(), problem.out_shape(), problem.out, copies) {
  const auto make_addend = [&](const Addend& addend, uint64_t seed) {
    Operand operand(context.device, addend.dtype.value_or(problem.output_type()), addend.shape,
                    addend.layout, copies);
    operand.fill(problem.values, seed);
    return operand;
  };
  const uint64_t seed = 4 * problem.seed;
  a.fill(problem.values, seed);
  b.fill(problem.values, seed + 1);
  if (problem.in_place) {
    c = make_addend({.shape = problem.out_shape(), .layout = problem.out}, seed + 2);
  } else if (problem.c) {
    c = make_addend(*problem.c, seed + 2);
  }
  if (problem.bias) {
    bias = make_addend(*problem.bias, seed + 3);
  }
  make_others(context.device, copies);
  upload();
  for (int copy = 0; problem.packed && copy < copies; ++copy) {
    packed_.push_back(pack(context, b.on_device(copy)));
  }
  require_ok(tw_synchronize(&context));
}

void MatmulTrial::make_others(tw_device device, int copies) {
  const auto add = [&](MatmulField field, const char* name, const std::optional<Addend>& form,
                       std::optional<Values> values) {
    if (form) {
      Operand operand(device, form->dtype.value_or(DType::f32), form->shape, form->layout, copies);
      if (values) {
        operand.fill(*values, 4 * problem.seed + 1000 * (others_.size() + 1));
      }
      others_.push_back({field, name, std::move(operand), !values});
    }
  };
  const auto when = [](bool condition, const Addend& form) {
    return condition ? std::optional(form) : std::nullopt;
  };
  const auto positions = [&](Sizes shape, int k_axis) {
    shape.rbegin()[k_axis] = divide_up(problem.k, 8);
    return Addend{shape, DType::u8};
  };
  const auto zeros = [&](const std::optional<Addend>& scale) {
    return when(scale && problem.has_zeros, {scale.value_or(Addend{}).shape, DType::f16});
  };
  const auto add_sizes = [&](MatmulField field, const std::vector<int>& sizes) {
    add(field, "groups", when(!sizes.empty(), {{std::ssize(sizes)}, DType::i32}), Values::normal);
    for (int64_t group = 0; group < std::ssize(sizes); ++group) {
      reference::store(others_.back().operand.on_host(), {group}, sizes[group]);
    }
  };
  add(&Args::scale_a, "scale_a", problem.scale_a, Values::positive);
  add(&Args::scale_b, "scale_b", problem.scale_b, Values::positive);
  add(&Args::zero_a, "zero_a", zeros(problem.scale_a), Values::small_integers);
  add(&Args::zero_b, "zero_b", zeros(problem.scale_b), Values::small_integers);
  if (problem.a_is_sparse) {
    add(&Args::positions_a, "positions_a", positions(problem.a_shape(), 0), Values::normal);
  }
  if (problem.b_is_sparse) {
    add(&Args::positions_b, "positions_b", positions(problem.b_shape(), 1), Values::normal);
  }
  add(&Args::scale, "scale", problem.scale, Values::normal);
  add(&Args::scale_c, "scale_c", when(problem.scales_c_and_out, {}), Values::positive);
  add(&Args::scale_out, "scale_out", when(problem.scales_c_and_out, {}), Values::positive);
  if (const auto& form = problem.pre_activation) {
    add(&Args::pre_activation, "pre_activation",
        Addend{problem.out_shape(), form->dtype.value_or(problem.output_type()), form->layout},
        problem.is_gradient ? std::optional(Values::normal) : std::nullopt);
  }
  add(&Args::amax, "amax", when(problem.has_amax, {}), std::nullopt);
  add(&Args::rounding_seed, "rounding_seed", when(problem.rounds_stochastically, {{}, DType::i64}),
      Values::normal);
  add_sizes(&Args::group_ends, problem.group_ends);
  add_sizes(&Args::group_rows, problem.group_rows);
  if (problem.bias_gradient) {
    const MatmulCall views = call_with([](const Operand& operand) { return operand.on_host(); });
    const auto [matrices, axis] = summed(views.args());
    Sizes shape(matrices->shape, matrices->shape + matrices->rank);
    shape.erase(shape.end() - 1 - axis);
    add(&Args::bias_gradient, "bias_gradient",
        Addend{shape, problem.dtype == DType::f64 ? DType::f64 : problem.bias_gradient_dtype},
        std::nullopt);
  }
}

Operand& MatmulTrial::operator[](MatmulField field) {
  return std::ranges::find(others_, field, &Other::field)->operand;
}

void MatmulTrial::upload() {
  a.upload();
  b.upload();
  if (c) {
    c->upload();
  }
  if (bias) {
    bias->upload();
  }
  for (Other& other : others_) {
    if (other.is_output) {
      other.operand.poison();
    }
    other.operand.upload();
  }
  reset_output();
}

void MatmulTrial::reset_output() {
  out.poison();
  out.upload(c && problem.in_place ? *c : out);
}

template <class View>
MatmulCall MatmulTrial::call_with(View view) const {
  MatmulCall call = {.a = view(a),
                     .b = view(b),
                     .out = view(out),
                     .c = c ? std::optional(view(*c)) : std::nullopt,
                     .bias = bias ? std::optional(view(*bias)) : std::nullopt};
  for (const Other& other : others_) {
    call.others.emplace_back(other.field, view(other.operand));
  }
  Args& options = call.options;
  options.alpha = problem.alpha;
  options.beta = problem.beta;
  options.activation = problem.activation;
  std::ranges::copy(problem.activation_arguments, options.activation_arguments);
  options.precision = problem.precision;
  options.is_gradient = problem.is_gradient ? 1 : 0;
  options.bias_source = problem.bias_gradient.value_or(TW_COLUMNS_OF_OUT);
  return call;
}

MatmulCall MatmulTrial::call(int copy) const {
  MatmulCall call = call_with([copy](const Operand& operand) { return operand.on_device(copy); });
  if (problem.in_place) {
    call.c = call.out;
  }
  if (problem.packed) {
    call.options.packed_b = packed_[copy].get();
  }
  return call;
}

Verdict MatmulTrial::check(int64_t products) {
  out.download();
  const MatmulCall on_host = call_with([](const Operand& operand) { return operand.on_host(); });
  const tw_matmul_args args = on_host.args();
  const MatmulTolerance tolerance(problem, args, out.on_device().device);
  const Oracle oracle = [&](const Index& index) {
    const reference::MatmulElement element = reference::matmul_element(args, index);
    return element.is_written ? tolerance.out(element) : Expected{std::nan(""), 0};
  };
  constexpr int64_t element_overhead = 64;  // what else an element costs, in products
  const bool is_plain =
      others_.empty() && problem.dtype == problem.b_type() && problem.dtype <= DType::i8;
  const int64_t samples =
      std::max(products / (problem.k * (is_plain ? 1 : 16) + element_overhead), min_samples);
  Verdict verdict = check_output(out, oracle, samples);
  for (Other& other : others_) {
    if (other.is_output && verdict.passed()) {
      other.operand.download();
      verdict.failure = check_other(other, args, samples);
    }
  }
  return verdict;
}

std::string MatmulTrial::check_other(const Other& other, const Args& args, int64_t samples) const {
  const MatmulTolerance tolerance(problem, args, out.on_device().device);
  const Oracle oracle = [&](const Index& index) {
    if (other.field == &Args::bias_gradient) {
      return line_sum(args, index);
    }
    if (other.field == &Args::pre_activation) {
      const reference::MatmulElement element = reference::matmul_element(args, index);
      return element.is_written ? tolerance.pre_activation(element) : Expected{std::nan(""), 0};
    }
    Expected amax;
    for (const Index& place : largest_outputs(args)) {
      const Expected one = tolerance.activated(reference::matmul_element(args, place));
      amax = {std::max(amax.value, std::abs(one.value)), std::max(amax.tolerance, one.tolerance)};
    }
    return amax;
  };
  const std::string failure = check_output(other.operand, oracle, samples).failure;
  return failure.empty() ? failure : fmt::format("{}: {}", other.name, failure);
}

bool MatmulTrial::inputs_are_unchanged() const {
  const auto is_unchanged = [](const Other& other) {
    return other.is_output || other.operand.matches_device();
  };
  return a.matches_device() && b.matches_device() && (!c || c->matches_device()) &&
         (!bias || bias->matches_device()) && std::ranges::all_of(others_, is_unchanged);
}

std::string MatmulTrial::description() const {
  const MatmulCall views = call();
  std::string others;
  for (const Other& other : others_) {
    others += fmt::format("{}: {}; ", other.name, tensor_text(other.operand.on_device()));
  }
  return fmt::format(
      "a: {}; b{}: {}; out: {}; c{}: {}; bias: {}; {}alpha {}, beta {}, activation {}, seed {}",
      tensor_text(views.a), problem.packed ? ", packed" : "", tensor_text(views.b),
      tensor_text(views.out), problem.in_place ? ", in place" : "",
      views.c ? tensor_text(*views.c) : "none", views.bias ? tensor_text(*views.bias) : "none",
      others, problem.alpha, problem.beta, static_cast<int>(problem.activation), problem.seed);
}

}  // namespace tw::tune
