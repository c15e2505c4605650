#include "tune/attention_check.h"

#include <algorithm>
#include <set>

#include "core/format.h"
#include "tune/attention_tolerance.h"

namespace tw::tune {
namespace {

using reference::HeadGroup;
using reference::Index;

enum class Output { out, d_q, d_k, d_v };

// A row of a tensor, as {outer, head, row}. In this order, rows of one head come together.
using Row = std::array<int64_t, 3>;

// Reading a head's keys costs as much as a few of its rows, so rows are drawn in runs.
constexpr int64_t rows_per_head = 8;
constexpr int64_t min_rows = 3 * rows_per_head;

// About `wanted` rows, among them the very first and last; all of them if there are no more.
std::set<Row> draw_rows(const tw_tensor& tensor, int64_t wanted) {
  const auto [outers, heads, length] = Row{tensor.shape[0], tensor.shape[1], tensor.shape[2]};
  const int64_t count = outers * heads * length;
  std::set<Row> sample;
  if (count <= wanted) {
    for (int64_t ordinal = 0; ordinal < count; ++ordinal) {
      sample.insert({ordinal / length / heads, ordinal / length % heads, ordinal % length});
    }
    return sample;
  }
  Random random(count);
  Row row = {outers - 1, heads - 1, length - 1};
  sample = {row, {row[0], row[1], 0}};
  for (int64_t draw = 1; draw < wanted; ++draw) {
    if (draw % rows_per_head == 0) {
      row = {random.between(0, outers - 1), random.between(0, heads - 1)};
    }
    row[2] = draw_position(length, random);
    sample.insert(row);
  }
  return sample;
}

// What the rows of one output should hold. A row of out has its lse as one more column.
class ExpectedRows {
 public:
  ExpectedRows(const AttentionCall& host, Output output, int64_t columns)
      : host_(host), args_(host.args), output_(output), columns_(columns), tolerance_(args_) {}

  const std::vector<Expected>& at(const Row& row) {
    if (!known_.contains(row)) {
      known_[row] = work_out(row);
    }
    return known_[row];
  }

 private:
  [[nodiscard]] bool has_key_rows() const {
    return output_ == Output::d_k || output_ == Output::d_v;
  }

  std::vector<Expected> work_out(const Row& row) {
    const auto [outer, head, position] = row;
    const bool is_packed = (has_key_rows() ? args_.key_starts : args_.query_starts) != nullptr;
    const int64_t end = is_packed ? reference::sequence_count(args_) : outer + 1;
    for (int64_t sequence = outer; sequence < end; ++sequence) {
      const reference::Rows own = has_key_rows() ? reference::key_rows(args_, sequence)
                                                 : reference::query_rows(args_, sequence);
      if (position >= own.first && position < own.first + own.count) {
        return work_out(sequence, head, position - own.first);
      }
    }
    // A row of no sequence keeps its poison, or gets a gradient of zero.
    return std::vector<Expected>(columns_ + 1, {.value = output_ == Output::out ? NAN : 0});
  }

  std::vector<Expected> work_out(int64_t sequence, int64_t head, int64_t index) {
    const int64_t members = has_key_rows() ? 1 : args_.q->shape[1] / args_.k->shape[1];
    const HeadGroup& heads = group(sequence, head / members);
    if (output_ == Output::out) {
      const reference::Softmax softmax = heads.out(head % members, index);
      std::vector<Expected> expected = tolerance_.row(softmax.terms, columns_);
      expected.push_back(tolerance_.lse(softmax));
      return expected;
    }
    if (output_ == Output::d_q) {
      return tolerance_.row(heads.d_q(head % members, index), columns_);
    }
    return tolerance_.row(output_ == Output::d_k ? heads.d_k(index) : heads.d_v(index), columns_);
  }

  const HeadGroup& group(int64_t sequence, int64_t key_head) {
    if (!group_ || group_place_ != std::pair(sequence, key_head)) {
      group_.emplace(args_, sequence, key_head, output_ == Output::out ? nullptr : &host_.backward);
      group_place_ = {sequence, key_head};
    }
    return *group_;
  }

  const AttentionCall& host_;
  const tw_attention_args& args_;
  Output output_;
  int64_t columns_;
  AttentionTolerance tolerance_;
  std::optional<HeadGroup> group_;
  std::pair<int64_t, int64_t> group_place_;
  std::map<Row, std::vector<Expected>> known_;
};

// How many rows take about this many products.
int64_t affordable_rows(const AttentionCase& problem, Output output, int64_t products) {
  constexpr int64_t pair_overhead = 100;  // what else a query and a key cost, in products
  const int64_t members = problem.heads / problem.key_heads.value_or(problem.heads);
  const int64_t pairs = output <= Output::d_q ? problem.keys : problem.queries * members;
  const int64_t width = problem.head_size + problem.value_size.value_or(problem.head_size);
  return std::max(products / ((pairs + 8) * (width + pair_overhead)), min_rows);
}

Verdict check_rows(const AttentionTrial& trial, Output output, std::string_view name,
                   int64_t products) {
  const Operand& operand = trial.operands.at(name);
  const tw_tensor view = operand.on_host();
  const int64_t width = view.shape[3];
  if (reference::element_count(view) == 0) {
    return check_output(operand, name, {}, {});
  }
  std::vector<Index> elements;
  std::vector<Index> row_starts;
  for (const auto [outer, head, row] :
       draw_rows(view, affordable_rows(trial.problem, output, products))) {
    row_starts.push_back({row, head, outer});
    for (int64_t column = 0; column < width; ++column) {
      elements.push_back({column, row, head, outer});
    }
  }
  const AttentionCall host = trial.call_on_host();
  ExpectedRows expected(host, output, width);
  const auto element = [&](const Index& at) { return expected.at({at[3], at[2], at[1]})[at[0]]; };
  const auto lse = [&](const Index& at) { return expected.at({at[2], at[1], at[0]})[width]; };
  Verdict verdict = check_output(operand, name, element, elements);
  if (verdict.passed() && output == Output::out && host.args.lse != nullptr) {
    verdict.failure = check_output(trial.operands.at("lse"), "lse", lse, row_starts).failure;
  }
  return verdict;
}

// The error of a sample of n elements scatters by 1 / sqrt(n). But on normal inputs, 1 / e of a
// row's energy is the mean of its head's values, and that part has only one draw for each column.
void check_eight_bit_norm(const AttentionCase& problem, Verdict& verdict) {
  const double elements = verdict.checked;
  const double heads = problem.batch * problem.key_heads.value_or(problem.heads);
  const double columns = std::min(heads * problem.out_shape().back(), elements / rows_per_head);
  const double scatter = std::sqrt(1 / elements + std::exp(-2) / columns);
  const double allowed = eight_bit_error * (1 + 3 * scatter);
  if (verdict.passed() && verdict.relative_error > allowed) {
    verdict.failure = fmt::format("out has a relative error of {:.3g}; expected at most {:.3g}",
                                  verdict.relative_error, allowed);
  }
}

}  // namespace

Verdict check_attention(const AttentionTrial& trial, int64_t products) {
  Verdict forward = check_rows(trial, Output::out, "out", products);
  if (trial.problem.eight_bit) {
    check_eight_bit_norm(trial.problem, forward);
  }
  if (!forward.passed() || !trial.problem.backward) {
    return forward;
  }
  Verdict all;
  for (const auto& [output, name] :
       {std::pair{Output::d_q, "d_q"}, {Output::d_k, "d_k"}, {Output::d_v, "d_v"}}) {
    Verdict verdict = check_rows(trial, output, name, products);
    if (!verdict.passed()) {
      return verdict;
    }
    all.checked += verdict.checked;
    all.relative_error = std::max(all.relative_error, verdict.relative_error);
  }
  return all;
}

}  // namespace tw::tune
