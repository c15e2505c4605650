#include "tune/linear_trial.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "core/format.h"
#include "tune/linear_oracle.h"
#include "tune/text.h"

namespace tw::tune {
namespace {

using reference::Index;

constexpr std::array role_names = {"x",         "norm_weight", "norm_bias", "bias",    "residual",
                                   "positions", "frequencies", "out",       "k_cache", "v_cache"};
constexpr auto input_count = static_cast<size_t>(Role::out);

// No block of x is shorter than 32.
void fill_exactly(const tw_tensor& x, Random random) {
  for (int64_t ordinal = 0; ordinal < reference::element_count(x); ++ordinal) {
    const Index index = reference::unravel(x, ordinal);
    const int64_t value = index[0] % 32 == 0 ? 127 : random.between(0, 126);
    reference::store(x, index, static_cast<double>(random.one_in(2) ? value : -value));
  }
}

// No two are the same.
void fill_positions(const tw_tensor& positions, int64_t places, Random random) {
  std::vector<int32_t> order(places);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t row = 0; row < positions.shape[0]; ++row) {
    std::swap(order[row], order[random.between(row, places - 1)]);
    reference::store(positions, {row}, order[row]);
  }
}

template <class View>
ByRole<tw_tensor> views_of(const ByRole<Operand>& operands, View view) {
  ByRole<tw_tensor> views;
  std::ranges::transform(operands.all, views.all.begin(), [&](const auto& operand) {
    return operand ? std::optional(view(*operand)) : std::nullopt;
  });
  return views;
}

bool match_device(std::span<const std::optional<Operand>> operands) {
  return std::ranges::all_of(
      operands, [](const auto& operand) { return !operand || operand->matches_device(); });
}

// A cache's heads are columns from `first_column` on. A place that no row goes to keeps its NaN.
Oracle cache_oracle(LinearOracle& oracle, const tw_linear_rope& rope, int64_t first_column) {
  std::unordered_map<int64_t, int64_t> rows;
  for (int64_t row = 0; row < rope.positions->shape[0]; ++row) {
    rows[static_cast<int64_t>(reference::load(*rope.positions, {row}))] = row;
  }
  return [=, &oracle](const Index& index) {
    const auto found = rows.find(index[1]);
    const int64_t column = first_column + index[2] * rope.head_size + index[0];
    return found == rows.end() ? Expected{NAN, 0} : oracle.output(found->second, column);
  };
}

}  // namespace

LinearCall::LinearCall(const LinearCase& problem, const ByRole<tw_tensor>& the_views,
                       const tw_weights* weights)
    : views(the_views) {
  const auto view = [this](Role role) { return views.has(role) ? &views[role] : nullptr; };
  args = tw_default_linear_args(view(Role::x), weights, view(Role::out));
  args.norm = problem.norm;
  args.epsilon = problem.epsilon;
  args.norm_weight = view(Role::norm_weight);
  args.norm_bias = view(Role::norm_bias);
  args.bias = view(Role::bias);
  args.activation = problem.activation;
  args.is_gated = problem.is_gated ? 1 : 0;
  args.residual = view(Role::residual);
  if (problem.rope) {
    rope = {problem.rope->head_size, view(Role::positions), view(Role::frequencies),
            problem.rope->magnitude, view(Role::k_cache),   view(Role::v_cache)};
    args.rope = &rope;
  }
}

LinearTrial::LinearTrial(const tw_context& context, const LinearCase& the_problem, int copies)
    : problem(the_problem),
      weights(problem.weight_type(), problem.n, problem.k,
              {problem.weight_scale / std::sqrt(problem.k), problem.weight_octaves}, ~problem.seed),
      device_(context.device),
      packed_(copies) {
  pack(context);
  add_inputs();
  if (problem.out_columns() > 0 || !problem.rope) {
    add(Role::out, problem.out_dtype, {problem.m, problem.out_columns()}, problem.out);
  }
  if (problem.rope) {
    add_rope(*problem.rope);
  }
  upload();
}

Operand& LinearTrial::add(Role role, DType dtype, const Sizes& shape, const Layout& layout) {
  const auto index = static_cast<size_t>(role);
  Operand& operand =
      operands.all[index].emplace(device_, dtype, shape, layout, static_cast<int>(packed_.size()));
  if (index < input_count) {
    operand.fill(Values::normal, problem.seed * input_count + index);
  }
  return operand;
}

void LinearTrial::add_inputs() {
  const Operand& x = add(Role::x, problem.x_dtype, {problem.m, problem.k}, problem.x);
  if (problem.x_is_exact) {
    fill_exactly(x.on_host(), Random(problem.seed));
  }
  if (problem.norm_weight) {
    add(Role::norm_weight, DType::f32, {problem.k}, problem.vectors);
  }
  if (problem.norm_bias) {
    add(Role::norm_bias, DType::f32, {problem.k}, problem.vectors);
  }
  if (problem.bias) {
    add(Role::bias, DType::f32, {problem.n}, problem.vectors);
  }
  const Sizes out_shape = {problem.m, problem.out_columns()};
  if (problem.residual == Residual::apart) {
    add(Role::residual, problem.residual_dtype, out_shape, problem.residual_layout);
  } else if (problem.residual == Residual::in_place) {
    add(Role::residual, problem.out_dtype, out_shape, problem.out);
  }
}

void LinearTrial::add_rope(const RopeCase& rope) {
  const int64_t places = problem.m + rope.spare_places;
  fill_positions(add(Role::positions, DType::i32, {problem.m}, problem.vectors).on_host(), places,
                 Random(problem.seed));
  const int64_t count = rope.frequencies.value_or(rope.head_size / 2);
  const tw_tensor frequencies =
      add(Role::frequencies, DType::f32, {count}, problem.vectors).on_host();
  for (int64_t index = 0; index < count; ++index) {
    const double fraction = static_cast<double>(index) / static_cast<double>(count);
    reference::store(frequencies, {index}, std::pow(10000, -fraction));
  }
  if (rope.key_heads > 0) {
    add(Role::k_cache, rope.cache_dtype, {rope.key_heads, places, rope.head_size}, rope.cache);
  }
  if (rope.value_heads > 0) {
    add(Role::v_cache, rope.cache_dtype, {rope.value_heads, places, rope.head_size}, rope.cache);
  }
}

void LinearTrial::pack(const tw_context& context) {
  std::ranges::generate(packed_, [&] { return weights.pack(context); });
}

void LinearTrial::upload() {
  for (size_t index = 0; index < operands.all.size(); ++index) {
    if (std::optional<Operand>& operand = operands.all[index]) {
      if (index >= input_count) {
        operand->poison();
      }
      operand->upload();
    }
  }
  if (problem.residual == Residual::in_place) {
    operands[Role::out].upload(operands[Role::residual]);
    operands[Role::out].download();
  }
}

LinearCall LinearTrial::call(int copy) const {
  auto views = views_of(operands, [&](const Operand& operand) { return operand.on_device(copy); });
  if (problem.residual == Residual::in_place) {
    views[Role::residual] = views[Role::out];
  }
  return {problem, views, packed_[copy].get()};
}

LinearCall LinearTrial::call_on_host() const {
  return {problem, views_of(operands, [](const Operand& operand) { return operand.on_host(); }),
          nullptr};
}

Verdict LinearTrial::check(int64_t products) {
  constexpr int64_t element_overhead = 64;  // what else an element costs, in products
  const int64_t samples = std::max<int64_t>(products / (problem.k + element_overhead), 256);
  const LinearCall on_host = call_on_host();
  LinearOracle oracle(problem, on_host.args, weights);
  const Oracle of_out = [&](const Index& index) { return oracle.output(index[1], index[0]); };
  Verdict verdict;
  int64_t first_column = problem.out_columns();
  for (const Role role : {Role::out, Role::k_cache, Role::v_cache}) {
    if (!operands.has(role) || !verdict.passed()) {
      continue;
    }
    operands[role].download();
    const bool is_cache = role != Role::out;
    const Verdict part =
        check_output(operands[role],
                     is_cache ? cache_oracle(oracle, on_host.rope, first_column) : of_out, samples);
    first_column += is_cache ? on_host.views[role].shape[0] * on_host.rope.head_size : 0;
    verdict.checked += part.checked;
    verdict.relative_error = std::max(verdict.relative_error, part.relative_error);
    if (!part.passed()) {
      verdict.failure = fmt::format("{}: {}", role_names[static_cast<size_t>(role)], part.failure);
    }
  }
  return verdict;
}

bool LinearTrial::inputs_are_unchanged() const {
  return match_device(std::span(operands.all).first(input_count));
}

bool LinearTrial::outputs_are_unchanged() const {
  return match_device(std::span(operands.all).subspan(input_count));
}

std::string LinearTrial::description() const {
  std::string text = problem.label();
  for (size_t index = 0; index < operands.all.size(); ++index) {
    if (const std::optional<Operand>& operand = operands.all[index]) {
      text += fmt::format("; {}: {}", role_names[index], tensor_text(operand->on_device()));
    }
  }
  return text + fmt::format("; weight scale {}, seed {}", problem.weight_scale, problem.seed);
}

}  // namespace tw::tune
