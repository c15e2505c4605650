#include "reference/attention.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

namespace tw::reference {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

double dot(const std::vector<float>& a, const std::vector<float>& b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0, std::plus<>{},
                               [](double x, double y) { return x * y; });
}

// log(sum(exp(values))), which is -infinity for none.
double log_sum_exp(const std::vector<double>& values) {
  if (std::ranges::all_of(values, [](double value) { return value == -infinity; })) {
    return -infinity;
  }
  const double largest = std::ranges::max(values);
  double sum = 0;
  for (const double value : values) {
    sum += std::exp(value - largest);
  }
  return largest + std::log(sum);
}

Dropout dropout_of(const tw_attention_args& args, int64_t sequence, int64_t head) {
  Attention problem;
  problem.heads = static_cast<int>(args.q->shape[1]);
  problem.dropout = static_cast<float>(args.dropout);
  problem.seed = args.seed;
  for (int half = 0; args.device_seed != nullptr && half < 2; ++half) {
    const auto bits = static_cast<int32_t>(load(*args.device_seed, {half}));
    problem.seed += uint64_t{static_cast<uint32_t>(bits)} << 32 * half;
  }
  return {problem, static_cast<int>(sequence), static_cast<int>(head)};
}

}  // namespace

std::vector<double> add_up(const Terms& terms, int64_t columns) {
  std::vector<double> sums(columns);
  for (const Term& term : terms) {
    for (int64_t column = 0; column < columns; ++column) {
      sums[column] += term.weight * term.row[column];
    }
  }
  return sums;
}

HeadGroup::Vector::Vector(const tw_tensor& tensor, const Index& start) : elements(tensor.shape[3]) {
  with_type(DType{tensor.dtype}, [&]<class T>(T) {
    const T* row = static_cast<const T*>(tensor.data) + offset(tensor, start);
    for (int64_t column = 0; column < tensor.shape[3]; ++column) {
      elements[column] = widen<float>(row[column * tensor.strides[3]]);
    }
  });
  norm = std::sqrt(dot(elements, elements));
}

HeadGroup::HeadGroup(const tw_attention_args& args, int64_t sequence, int64_t key_head,
                     const tw_attention_backward_args* backward)
    : args_(args),
      backward_(backward),
      scale_(std::isnan(args.scale) ? 1 / std::sqrt(args.q->shape[3]) : args.scale),
      sequence_(sequence),
      first_head_(key_head * (args.q->shape[1] / args.k->shape[1])),
      rows_(query_rows(args, sequence)) {
  const int64_t keys = key_rows(args, sequence).count;
  diagonal_ = args.alignment == TW_TOP_LEFT ? 0 : keys - rows_.count;
  for (int64_t key = 0; key < keys; ++key) {
    const Index start = key_index(args, sequence, key_head, key);
    keys_.emplace_back(*args.k, start);
    values_.emplace_back(*args.v, start);
  }
  const int64_t members = args.q->shape[1] / args.k->shape[1];
  for (int64_t member = 0; backward != nullptr && member < members; ++member) {
    for (int64_t index = 0; index < rows_.count; ++index) {
      queries_.push_back(read_query(first_head_ + member, index));
    }
  }
}

HeadGroup::Query HeadGroup::read_query(int64_t head, int64_t index) const {
  const Index start = {0, rows_.first + index, head, rows_.outer};
  Query query = {head, index, dropout_of(args_, sequence_, head), Vector(*args_.q, start)};
  if (backward_ != nullptr) {
    const Index row = {start[1], start[2], start[3]};
    const Vector out(*args_.out, start);
    const double d_lse = backward_->d_lse == nullptr ? 0 : load(*backward_->d_lse, row);
    query.d_out = Vector(*backward_->d_out, start);
    query.lse = load(*args_.lse, row);
    query.delta = dot(query.d_out.elements, out.elements) - d_lse;
    query.delta_size = query.d_out.norm * out.norm + std::abs(d_lse);
  }
  return query;
}

bool HeadGroup::is_in_view(const Query& query, int64_t key) const {
  const int64_t ahead = key - (query.index + diagonal_);
  if ((args_.causal != 0 && ahead > 0) || (args_.window_right >= 0 && ahead > args_.window_right)) {
    return false;
  }
  if (args_.window_left >= 0 && -ahead > args_.window_left && key >= args_.sink_tokens) {
    return false;
  }
  return args_.block_mask == nullptr ||
         load(*args_.block_mask, {key / args_.block_columns, query.index / args_.block_rows,
                                  query.head, sequence_}) != 0;
}

std::optional<HeadGroup::Score> HeadGroup::score(const Query& query, int64_t key) const {
  if (!is_in_view(query, key)) {
    return std::nullopt;
  }
  double mask = 0;
  if (args_.mask != nullptr) {
    mask = load(*args_.mask, {key, query.index, query.head, sequence_});
    if (args_.mask->dtype == TW_BOOL) {
      mask = mask != 0 ? 0 : -infinity;
    }
    if (mask == -infinity) {
      return std::nullopt;
    }
  }
  double product = scale_ * dot(query.q.elements, keys_[key].elements);
  double slope = scale_;
  if (args_.soft_cap != 0) {
    const double fraction = std::tanh(product / args_.soft_cap);
    product = args_.soft_cap * fraction;
    slope *= 1 - fraction * fraction;
  }
  const auto distance = static_cast<double>(std::abs(query.index + diagonal_ - key));
  const double alibi = args_.alibi_slopes == nullptr
                           ? 0
                           : load(*args_.alibi_slopes, {query.head, sequence_}) * distance;
  const bool is_kept = query.dropout.keeps(static_cast<int>(query.index), static_cast<int>(key));
  return Score{.value = product + mask - alibi,
               .slope = slope,
               .kept = is_kept ? 1 / (1 - args_.dropout) : 0,
               .product_size = std::abs(scale_) * query.q.norm * keys_[key].norm,
               .addends_size = args_.soft_cap + std::abs(mask) + std::abs(alibi)};
}

Term HeadGroup::Score::weigh(const Vector& row, double lse) const {
  const double probability = std::exp(value - lse);
  return {.row = row.elements,
          .weight = probability * kept,
          .probability = probability,
          .product_size = product_size,
          .exponent_size = addends_size + std::abs(value) + std::abs(lse)};
}

Softmax HeadGroup::out(int64_t member, int64_t query) const {
  const Query asking = read_query(first_head_ + member, query);
  std::vector<std::pair<int64_t, Score>> seen;
  std::vector<double> scores;
  for (int64_t key = 0; key < std::ssize(keys_); ++key) {
    if (const std::optional<Score> found = score(asking, key)) {
      seen.emplace_back(key, *found);
      scores.push_back(found->value);
    }
  }
  Softmax softmax = {.terms = {}, .lse = log_sum_exp(scores)};
  softmax.terms.reserve(seen.size());
  for (const auto& [key, found] : seen) {
    softmax.terms.push_back(found.weigh(values_[key], softmax.lse));
  }
  return softmax;
}

void HeadGroup::add_product_gradient(const Query& query, int64_t key, const Vector& row,
                                     Terms& terms) const {
  if (const std::optional<Score> found = score(query, key)) {
    const Vector& value = values_[key];
    const double d_probability = found->kept * dot(query.d_out.elements, value.elements);
    Term term = found->weigh(row, query.lse);
    term.weight = term.probability * (d_probability - query.delta) * found->slope;
    term.difference_size = term.probability * std::abs(scale_) *
                           (found->kept * query.d_out.norm * value.norm + query.delta_size);
    terms.push_back(term);
  }
}

Terms HeadGroup::d_q(int64_t member, int64_t query) const {
  Terms terms;
  for (int64_t key = 0; key < std::ssize(keys_); ++key) {
    add_product_gradient(queries_[member * rows_.count + query], key, keys_[key], terms);
  }
  return terms;
}

Terms HeadGroup::d_k(int64_t key) const {
  Terms terms;
  for (const Query& query : queries_) {
    add_product_gradient(query, key, query.q, terms);
  }
  return terms;
}

Terms HeadGroup::d_v(int64_t key) const {
  Terms terms;
  for (const Query& query : queries_) {
    if (const std::optional<Score> found = score(query, key)) {
      terms.push_back(found->weigh(query.d_out, query.lse));
    }
  }
  return terms;
}

MergedElement merged_element(const tw_attention_merge_args& args, const Index& index) {
  const Index row = {index[1], index[2], index[3]};
  const double lse_a = load(*args.lse_a, row);
  const double lse_b = load(*args.lse_b, row);
  const double lse = log_sum_exp({lse_a, lse_b});
  const auto share = [&](const tw_tensor& out, double own_lse) {
    return own_lse == -infinity ? 0 : std::exp(own_lse - lse) * load(out, index);
  };
  const double a = share(*args.out_a, lse_a);
  const double b = share(*args.out_b, lse_b);
  return {.out = a + b, .lse = lse, .terms_magnitude = std::abs(a) + std::abs(b)};
}

}  // namespace tw::reference
