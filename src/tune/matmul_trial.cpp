#include "tune/matmul_trial.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "reference/matmul.h"
#include "tune/text.h"

namespace tw::tune {
namespace {

constexpr double f64_rounding = 0x1p-53;
constexpr int64_t min_samples = 256;

// How far a sum in f32 may be from the exact one.
//
// Each addition errs by a fraction of the partial sum. The errors may all point one way, because
// tensor cores truncate, so they are taken to grow with K and not with its root. In whatever order
// the products are added, partial sums stay within the total plus three deviations of a random
// walk. For normal data at K = 4096 this comes to a twentieth of a typical product.
double sum_tolerance(const MatmulCase& problem, const reference::Products& products) {
  const bool is_exact =
      problem.values == Values::small_integers && products.sum_of_magnitudes * f32_rounding < 1;
  if (is_exact || !info(problem.dtype).is_float()) {
    return 0;
  }
  const double partial_sum = std::abs(products.sum) + 3 * std::sqrt(products.sum_of_squares);
  return (static_cast<double>(problem.k) / 2 + 8) * f32_rounding * partial_sum;
}

Expected expectation(const MatmulCase& problem, const reference::MatmulElement& element) {
  // Converting alpha and the sum, multiplying them and two additions each round once.
  const double rounding = info(problem.output_type()).is_float() ? f32_rounding : f64_rounding;
  double tolerance = std::abs(problem.alpha) * sum_tolerance(problem, element.products) +
                     5 * rounding * element.terms_magnitude;
  if (problem.activation > TW_ACTIVATION_RELU) {
    // Their slopes stay under 1.13. Each is x times a factor from 0 to 1 that a dozen steps give.
    tolerance = 1.13 * tolerance + 12 * f32_rounding * element.terms_magnitude;
  }
  return {element.value, tolerance};
}

}  // namespace

tw_matmul_args MatmulCall::args() const {
  tw_matmul_args args = tw_default_matmul_args(&a, packed_b == nullptr ? &b : nullptr, &out);
  args.packed_b = packed_b;
  args.c = c ? &*c : nullptr;
  args.bias = bias ? &*bias : nullptr;
  args.alpha = alpha;
  args.beta = beta;
  args.activation = activation;
  return args;
}

void MatmulCall::run(const tw_context& context) const {
  const tw_matmul_args arguments = args();
  require_ok(tw_matmul(&context, &arguments));
}

MatmulTrial::MatmulTrial(const tw_context& context, const MatmulCase& the_problem, int copies)
    : problem(the_problem),
      a(context.device, problem.dtype, problem.a_shape(), problem.a, copies),
      b(context.device, problem.dtype, problem.b_shape(), problem.b, copies),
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
  upload();
  for (int copy = 0; problem.packed && copy < copies; ++copy) {
    packed_.push_back(pack(context, b.on_device(copy)));
  }
  require_ok(tw_synchronize(&context));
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
  reset_output();
}

void MatmulTrial::reset_output() {
  out.poison();
  out.upload(c && problem.in_place ? *c : out);
}

template <class View>
MatmulCall MatmulTrial::call_with(View view) const {
  return {.a = view(a),
          .b = view(b),
          .out = view(out),
          .c = c ? std::optional(view(*c)) : std::nullopt,
          .bias = bias ? std::optional(view(*bias)) : std::nullopt,
          .alpha = problem.alpha,
          .beta = problem.beta,
          .activation = problem.activation};
}

MatmulCall MatmulTrial::call(int copy) const {
  MatmulCall call = call_with([copy](const Operand& operand) { return operand.on_device(copy); });
  if (problem.in_place) {
    call.c = call.out;
  }
  if (problem.packed) {
    call.packed_b = packed_[copy].get();
  }
  return call;
}

Verdict MatmulTrial::check(int64_t products) {
  out.download();
  const MatmulCall on_host = call_with([](const Operand& operand) { return operand.on_host(); });
  const tw_matmul_args args = on_host.args();
  const Oracle oracle = [&](const reference::Index& index) {
    return expectation(problem, reference::matmul_element(args, index));
  };
  constexpr int64_t element_overhead = 64;  // what else an element costs, in products
  return check_output(out, oracle,
                      std::max(products / (problem.k + element_overhead), min_samples));
}

bool MatmulTrial::inputs_are_unchanged() const {
  return a.matches_device() && b.matches_device() && (!c || c->matches_device()) &&
         (!bias || bias->matches_device());
}

std::string MatmulTrial::description() const {
  const MatmulCall views = call();
  return fmt::format(
      "a: {}; b{}: {}; out: {}; c{}: {}; bias: {}; alpha {}, beta {}, activation {}, seed {}",
      tensor_text(views.a), problem.packed ? ", packed" : "", tensor_text(views.b),
      tensor_text(views.out), problem.in_place ? ", in place" : "",
      views.c ? tensor_text(*views.c) : "none", views.bias ? tensor_text(*views.bias) : "none",
      problem.alpha, problem.beta, static_cast<int>(problem.activation), problem.seed);
}

}  // namespace tw::tune
