// Making up the inputs of an attention trial.
#include <algorithm>
#include <limits>
#include <numeric>

#include "reference/attention.h"
#include "tune/attention_trial.h"

namespace tw::tune {
namespace {

using reference::Index;
using reference::store;

// Sets each element of `tensor`, if there is one, in row-major order.
template <class Value>
void set_all(const tw_tensor* tensor, Value value) {
  const int64_t count = tensor == nullptr ? 0 : reference::element_count(*tensor);
  for (int64_t ordinal = 0; ordinal < count; ++ordinal) {
    const Index index = reference::unravel(*tensor, ordinal);
    store(*tensor, index, static_cast<double>(value(index)));
  }
}

void fill_starts(const tw_tensor* starts, const Sizes& lengths) {
  Sizes rows = {spare_rows};
  std::inclusive_scan(lengths.begin(), lengths.end(), std::back_inserter(rows), std::plus<>{},
                      spare_rows);
  set_all(starts, [&](const Index& index) { return rows[index[0]]; });
}

// Pages lie in any order, and the entries past a sequence's last page name none.
void fill_page_table(const AttentionCase& problem, const tw_tensor& table, Random& random) {
  Sizes unused(problem.k_shape()[0]);
  std::iota(unused.begin(), unused.end(), 0);
  set_all(&table, [&](const Index& index) {
    if (index[0] * problem.page_size >= problem.key_lengths[index[1]]) {
      return random.choice<int64_t>({-1, std::numeric_limits<int32_t>::max()});
    }
    std::swap(unused[random.between(0, std::ssize(unused) - 1)], unused.back());
    const int64_t page = unused.back();
    unused.pop_back();
    return page;
  });
}

// Any byte but 0 is true.
double truth(Random& random) {
  return random.choice({1, 1, 2, -1, -128});
}

void fill_mask(const tw_tensor& mask, Random& random) {
  set_all(&mask, [&](const Index& index) -> double {
    const bool is_hidden =
        random.one_in(3) || index[1] % 13 == 5 || (index[1] % 7 == 3 && index[0] < 70);
    if (mask.dtype == TW_BOOL) {
      return is_hidden ? 0 : truth(random);
    }
    return is_hidden ? -INFINITY : random.normal();
  });
}

void fill_block_mask(const tw_tensor& mask, double kept, Random& random) {
  int64_t left = reference::element_count(mask);
  int64_t wanted = std::llround(kept * static_cast<double>(left));
  set_all(&mask, [&](const Index&) {
    const bool is_kept = random.between(1, left--) <= wanted;
    wanted -= is_kept ? 1 : 0;
    return is_kept ? truth(random) : 0;
  });
}

// Calls `visit` with the sequence, the head and the start of every key that is in the cache.
template <class Visit>
void for_each_stored_key(const tw_attention_args& args, Visit visit) {
  for (int64_t sequence = 0; sequence < reference::sequence_count(args); ++sequence) {
    const int64_t to_come = args.new_k == nullptr ? 0 : reference::query_rows(args, sequence).count;
    const int64_t stored = reference::key_rows(args, sequence).count - to_come;
    for (int64_t head = 0; head < args.k->shape[1]; ++head) {
      for (int64_t key = 0; key < stored; ++key) {
        visit(sequence, head, reference::key_index(args, sequence, head, key));
      }
    }
  }
}

// Makes keys as trained models have them.
void skew_keys(const AttentionCase& problem, const tw_attention_args& args) {
  for_each_stored_key(args, [&](int64_t sequence, int64_t head, Index index) {
    Random means(Random(sequence * problem.heads + head).bits());
    for (index[0] = 0; index[0] < problem.head_size; ++index[0]) {
      const double factor = index[0] == 3 || index[0] == 40 ? problem.key_outliers : 1;
      store(*args.k, index,
            factor * reference::load(*args.k, index) + problem.key_mean * means.normal());
    }
  });
}

// Sets a row of all heads to NaN.
void spoil_row(const tw_tensor* tensor, int64_t outer, int64_t row) {
  for (int64_t head = 0; tensor != nullptr && head < tensor->shape[1]; ++head) {
    if (tensor->rank == 3) {
      store(*tensor, {row, head, outer}, NAN);
      continue;
    }
    for (int64_t column = 0; column < tensor->shape[3]; ++column) {
      store(*tensor, {column, row, head, outer}, NAN);
    }
  }
}

void spoil_unused_queries(const AttentionCall& call) {
  const tw_attention_args& args = call.args;
  const reference::Rows last = reference::query_rows(args, reference::sequence_count(args) - 1);
  for (int64_t row = 0; row < args.q->shape[2]; ++row) {
    if (row < spare_rows || row >= last.first + last.count) {
      for (const tw_tensor* tensor :
           {args.q, args.new_k, args.new_v, call.backward.d_out, call.backward.d_lse}) {
        spoil_row(tensor, 0, row);
      }
    }
  }
}

void spoil_unused_keys(const tw_attention_args& args) {
  const int64_t rows = args.k->shape[2];
  std::vector<bool> is_used(args.k->shape[0] * rows);
  for_each_stored_key(args, [&](int64_t, int64_t, const Index& index) {
    is_used[index[3] * rows + index[1]] = true;
  });
  for (int64_t slot = 0; slot < std::ssize(is_used); ++slot) {
    if (!is_used[slot]) {
      spoil_row(args.k, slot / rows, slot % rows);
      spoil_row(args.v, slot / rows, slot % rows);
    }
  }
}

}  // namespace

void AttentionTrial::fill() {
  Random random(Random(problem.seed).bits());
  for (const std::string_view name : {"q", "k", "v", "new_k", "new_v", "d_out", "d_lse"}) {
    if (operands.contains(name)) {
      operands.at(name).fill(Values::normal, random.bits());
    }
  }
  const AttentionCall host = call_on_host();
  const tw_attention_args& args = host.args;
  set_all(args.alibi_slopes, [&](const Index&) { return std::exp2(-random.between(1, 8)); });
  set_all(args.device_seed, [&](const Index&) { return static_cast<int32_t>(random.bits()); });
  set_all(args.key_lengths, [&](const Index& index) { return problem.key_lengths[index[0]]; });
  fill_starts(args.query_starts, problem.query_lengths);
  fill_starts(args.key_starts, problem.key_lengths);
  if (args.page_table != nullptr) {
    fill_page_table(problem, *args.page_table, random);
  }
  if (problem.mask) {
    fill_mask(*args.mask, random);
  }
  if (problem.block_mask) {
    fill_block_mask(*args.block_mask, problem.block_mask->kept, random);
  }
  if (problem.key_mean != 0 || problem.key_outliers != 1) {
    skew_keys(problem, args);
  }
  if (problem.packs_queries()) {
    spoil_unused_queries(host);
  }
  if (problem.store != KeyStore::dense) {
    spoil_unused_keys(args);
  }
}

}  // namespace tw::tune
