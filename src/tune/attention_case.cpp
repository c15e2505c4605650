#include "tune/attention_case.h"

#include <algorithm>
#include <numeric>

#include "common/arithmetic.h"

namespace tw::tune {
namespace {

int64_t packed_rows(const Sizes& lengths) {
  return std::accumulate(lengths.begin(), lengths.end(), 2 * spare_rows);
}

Sizes with_last(Sizes shape, int64_t size) {
  shape.back() = size;
  return shape;
}

}  // namespace

int64_t AttentionCase::pages_per_sequence() const {
  return divide_up(keys, page_size);
}

Sizes AttentionCase::q_shape() const {
  if (packs_queries()) {
    return {1, heads, packed_rows(query_lengths), head_size};
  }
  return {batch, heads, queries, head_size};
}

Sizes AttentionCase::k_shape() const {
  if (store == KeyStore::packed) {
    return {1, key_heads.value_or(heads), packed_rows(key_lengths), head_size};
  }
  if (store == KeyStore::paged) {
    return {batch * pages_per_sequence() + 1, key_heads.value_or(heads), page_size, head_size};
  }
  return {batch, key_heads.value_or(heads), keys, head_size};
}

Sizes AttentionCase::v_shape() const {
  return with_last(k_shape(), value_size.value_or(head_size));
}

Sizes AttentionCase::out_shape() const {
  return with_last(q_shape(), value_size.value_or(head_size));
}

Sizes AttentionCase::scores_shape() const {
  const int64_t most_queries = tells_longest ? queries : q_shape()[2];
  if (store == KeyStore::paged) {
    return {batch, heads, most_queries, pages_per_sequence() * page_size};
  }
  return {batch, heads, most_queries, tells_longest ? keys : k_shape()[2]};
}

double AttentionCase::operations() const {
  double pairs = element_count({queries, keys});
  if (causal) {
    const auto side = static_cast<double>(std::min(queries, keys));
    pairs = side * static_cast<double>(top_left ? queries : keys) - side * side / 2;
  }
  const double forward =
      2 * pairs * element_count({batch, heads, head_size + value_size.value_or(head_size)});
  return forward * (block_mask ? block_mask->kept : 1) * (backward ? 2.5 : 1);
}

double AttentionCase::bytes() const {
  const double elements = element_count(q_shape()) + element_count(k_shape()) +
                          element_count(v_shape()) + element_count(out_shape());
  return elements * info(dtype).size * (backward ? 2 : 1);
}

}  // namespace tw::tune
