// Where attention's sequences lie in their tensors.
#include "reference/attention.h"

namespace tw::reference {
namespace {

int64_t load_integer(const tw_tensor& tensor, const Index& index) {
  return static_cast<int64_t>(load(tensor, index));
}

Rows rows_of(const tw_tensor& tensor, const tw_tensor* starts, int64_t sequence) {
  if (starts == nullptr) {
    return {.outer = sequence, .count = tensor.shape[2]};
  }
  const int64_t first = load_integer(*starts, {sequence});
  return {.first = first, .count = load_integer(*starts, {sequence + 1}) - first};
}

void copy_row(const tw_tensor& from, Index source, const tw_tensor& to, Index target) {
  for (int64_t column = 0; column < from.shape[3]; ++column) {
    source[0] = column;
    target[0] = column;
    store(to, target, load(from, source));
  }
}

}  // namespace

int64_t sequence_count(const tw_attention_args& args) {
  return args.query_starts == nullptr ? args.q->shape[0] : args.query_starts->shape[0] - 1;
}

Rows query_rows(const tw_attention_args& args, int64_t sequence) {
  return rows_of(*args.q, args.query_starts, sequence);
}

Rows key_rows(const tw_attention_args& args, int64_t sequence) {
  if (args.key_lengths != nullptr) {
    return {.outer = sequence, .count = load_integer(*args.key_lengths, {sequence})};
  }
  return rows_of(*args.k, args.key_starts, sequence);
}

Index key_index(const tw_attention_args& args, int64_t sequence, int64_t key_head, int64_t key) {
  if (args.page_table != nullptr) {
    const int64_t page_size = args.k->shape[2];
    const int64_t page = load_integer(*args.page_table, {key / page_size, sequence});
    return {0, key % page_size, key_head, page};
  }
  const Rows rows = key_rows(args, sequence);
  return {0, rows.first + key, key_head, rows.outer};
}

void append(const tw_attention_args& args) {
  if (args.new_k == nullptr) {
    return;
  }
  for (int64_t sequence = 0; sequence < sequence_count(args); ++sequence) {
    const Rows queries = query_rows(args, sequence);
    const int64_t first_new = key_rows(args, sequence).count - queries.count;
    for (int64_t head = 0; head < args.k->shape[1]; ++head) {
      for (int64_t token = 0; token < queries.count; ++token) {
        const Index source = {0, queries.first + token, head, queries.outer};
        const Index target = key_index(args, sequence, head, first_new + token);
        copy_row(*args.new_k, source, *args.k, target);
        copy_row(*args.new_v, source, *args.v, target);
      }
    }
  }
}

}  // namespace tw::reference
