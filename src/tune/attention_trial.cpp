#include "tune/attention_trial.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "common/arithmetic.h"
#include "core/format.h"
#include "reference/attention.h"
#include "tune/attention_check.h"
#include "tune/text.h"

namespace tw::tune {
namespace {

struct Form {
  std::string_view name;
  bool is_used;
  DType dtype;
  Sizes shape;
  Layout layout;
};

bool is_output(std::string_view name) {
  return name == "out" || name == "lse" || name == "d_q" || name == "d_k" || name == "d_v";
}

Sizes with_shared_axes(Sizes shape, unsigned shared) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape.rbegin()[axis] = (shared >> axis & 1U) != 0 ? 1 : shape.rbegin()[axis];
  }
  return shape;
}

// Every tensor that attention can take.
std::vector<Form> forms(const AttentionCase& problem) {
  const Sizes q = problem.q_shape();
  const Sizes k = problem.k_shape();
  const Sizes v = problem.v_shape();
  const Sizes out = problem.out_shape();
  const Sizes lse = {q[0], q[1], q[2]};
  const Sizes scores = problem.scores_shape();
  const Mask mask = problem.mask.value_or(Mask{});
  const BlockMask blocks = problem.block_mask.value_or(BlockMask{});
  const Sizes grid = {scores[0], scores[1], divide_up(scores[2], blocks.rows),
                      divide_up(scores[3], blocks.columns)};
  const Sizes starts = {problem.batch + 1};
  const Sizes table = {problem.batch, problem.pages_per_sequence()};
  const bool is_paged = problem.store == KeyStore::paged;
  const bool is_cached = is_paged || problem.store == KeyStore::cached;
  const DType dtype = problem.dtype;
  const Layout& small = problem.small;
  return {{"q", true, dtype, q, problem.q},
          {"k", true, dtype, k, problem.k},
          {"v", true, dtype, v, problem.v},
          {"out", true, dtype, out, problem.out},
          {"lse", problem.lse || problem.backward, DType::f32, lse, small},
          {"mask", problem.mask.has_value(), mask.dtype, with_shared_axes(scores, mask.shared),
           mask.layout},
          {"block_mask", problem.block_mask.has_value(), DType::boolean,
           with_shared_axes(grid, blocks.shared), small},
          {"alibi_slopes", problem.alibi.has_value(), DType::f32, problem.alibi.value_or(Sizes{}),
           small},
          {"device_seed", problem.device_seed, DType::i32, {2}, small},
          {"query_starts", problem.packs_queries(), DType::i32, starts, small},
          {"key_starts", problem.store == KeyStore::packed, DType::i32, starts, small},
          {"key_lengths", is_cached, DType::i32, {problem.batch}, small},
          {"page_table", is_paged, DType::i32, table, small},
          {"new_k", problem.append, dtype, {q[0], k[1], q[2], k[3]}, problem.k},
          {"new_v", problem.append, dtype, {q[0], k[1], q[2], v[3]}, problem.v},
          {"d_out", problem.backward, dtype, out, problem.out},
          {"d_lse", problem.backward && problem.d_lse, DType::f32, lse, small},
          {"d_q", problem.backward, dtype, q, problem.q},
          {"d_k", problem.backward, dtype, k, problem.k},
          {"d_v", problem.backward, dtype, v, problem.v}};
}

}  // namespace

AttentionCall::AttentionCall(const AttentionCase& problem, Views views) : views_(std::move(views)) {
  const auto find = [&](std::string_view name) {
    return views_.contains(name) ? &views_.at(name) : nullptr;
  };
  args = tw_default_attention_args(find("q"), find("k"), find("v"), find("out"));
  args.lse = find("lse");
  args.scale = problem.scale;
  args.precision = problem.eight_bit ? TW_PRECISION_8BIT : TW_PRECISION_FULL;
  args.alignment = problem.top_left ? TW_TOP_LEFT : TW_BOTTOM_RIGHT;
  args.causal = problem.causal ? 1 : 0;
  args.window_left = problem.window_left;
  args.window_right = problem.window_right;
  args.sink_tokens = problem.sink_tokens;
  args.mask = find("mask");
  args.block_mask = find("block_mask");
  args.block_rows = problem.block_mask.value_or(BlockMask{}).rows;
  args.block_columns = problem.block_mask.value_or(BlockMask{}).columns;
  args.soft_cap = problem.soft_cap;
  args.alibi_slopes = find("alibi_slopes");
  args.dropout = problem.dropout;
  args.seed = 0x1234'5678'fedc'ba98;
  args.device_seed = find("device_seed");
  args.query_starts = find("query_starts");
  args.key_starts = find("key_starts");
  args.max_queries = problem.tells_longest && args.query_starts != nullptr ? problem.queries : 0;
  args.max_keys = problem.tells_longest && args.key_starts != nullptr ? problem.keys : 0;
  args.key_lengths = find("key_lengths");
  args.page_table = find("page_table");
  args.new_k = find("new_k");
  args.new_v = find("new_v");
  backward = {sizeof backward, &args,       find("d_out"), find("d_lse"),
              find("d_q"),     find("d_k"), find("d_v")};
}

// A map's elements stay where they are when it moves.
AttentionCall::AttentionCall(AttentionCall&& other) noexcept
    : args(other.args), backward(other.backward), views_(std::move(other.views_)) {
  backward.forward = &args;
}

void AttentionCall::run_forward(const tw_context& context) const {
  require_ok(tw_attention(&context, &args));
}

void AttentionCall::run_backward(const tw_context& context) const {
  require_ok(tw_attention_backward(&context, &backward));
}

void AttentionCall::run(const tw_context& context) const {
  run_forward(context);
  if (backward.d_out != nullptr) {
    run_backward(context);
  }
}

AttentionTrial::AttentionTrial(tw_device device, const AttentionCase& the_problem, int copies)
    : problem(the_problem) {
  for (Form& form : forms(problem)) {
    form.layout.repeated = is_output(form.name) ? 0 : form.layout.repeated;
    if (form.is_used) {
      operands.try_emplace(form.name, device, form.dtype, form.shape, form.layout, copies);
    }
  }
  fill();
  upload();
}

void AttentionTrial::upload() {
  for (auto& [name, operand] : operands) {
    if (is_output(name)) {
      operand.poison();
    }
    operand.upload();
  }
}

AttentionCall AttentionTrial::call(int copy) const {
  AttentionCall::Views views;
  for (const auto& [name, operand] : operands) {
    views[name] = operand.on_device(copy);
  }
  return {problem, std::move(views)};
}

AttentionCall AttentionTrial::call_on_host() const {
  AttentionCall::Views views;
  for (const auto& [name, operand] : operands) {
    views[name] = operand.on_host();
  }
  return {problem, std::move(views)};
}

Verdict AttentionTrial::check(int64_t products) {
  for (auto& [name, operand] : operands) {
    if (is_output(name)) {
      operand.download();
    }
  }
  reference::append(call_on_host().args);
  return check_attention(*this, products);
}

bool AttentionTrial::matches_device() const {
  return std::ranges::all_of(operands,
                             [](const auto& entry) { return entry.second.matches_device(); });
}

std::string AttentionTrial::description() const {
  std::string text = fmt::format(
      "causal {}, top_left {}, window {} {}, sinks {}, scale {}, soft_cap {}, dropout {}, "
      "8-bit {}, query lengths {}, key lengths {}, longest {}, seed {}",
      problem.causal, problem.top_left, problem.window_left, problem.window_right,
      problem.sink_tokens, problem.scale, problem.soft_cap, problem.dropout, problem.eight_bit,
      problem.query_lengths, problem.key_lengths, problem.scores_shape(), problem.seed);
  if (problem.block_mask) {
    text += fmt::format(", blocks {} x {}", problem.block_mask->rows, problem.block_mask->columns);
  }
  for (const auto& [name, operand] : operands) {
    text += fmt::format("; {}: {}", name, tensor_text(operand.on_device()));
  }
  return text;
}

}  // namespace tw::tune
