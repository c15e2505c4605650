#include "api/attention_check.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "api/boundary.h"

namespace tw::api {
namespace {

template <size_t rank>
using Sizes = std::array<int64_t, rank>;

void require_with(bool is_given, const char* name, const void* needed, const char* needed_name) {
  if (is_given && needed == nullptr) {
    fail(TW_ERROR_ARGUMENT, "{} is given without {}; expected both", name, needed_name);
  }
}

void check_combination(const tw_attention_args& args) {
  if (args.key_starts != nullptr && args.key_lengths != nullptr) {
    fail(TW_ERROR_ARGUMENT, "both key_starts and key_lengths are given; expected one");
  }
  require_with(args.max_queries != 0, "max_queries", args.query_starts, "query_starts");
  require_with(args.max_keys != 0, "max_keys", args.key_starts, "key_starts");
  require_with(args.page_table != nullptr, "page_table", args.key_lengths, "key_lengths");
  require_with(args.new_k != nullptr, "new_k", args.new_v, "new_v");
  require_with(args.new_v != nullptr, "new_v", args.new_k, "new_k");
  require_with(args.new_k != nullptr, "new_k", args.key_lengths, "key_lengths");
}

// A window's side or a count of sink tokens, where more than there are keys is no error.
int clamped(int64_t value, const char* name, int64_t lowest) {
  if (value < lowest) {
    fail(TW_ERROR_ARGUMENT, "{} is {}; expected at least {}", name, value, lowest);
  }
  return value < 0 ? unlimited : static_cast<int>(std::min<int64_t>(value, unlimited));
}

int block_bits(int32_t size, const char* name) {
  if (size < 16 || size > 65536 || !std::has_single_bit(static_cast<uint32_t>(size))) {
    fail(TW_ERROR_ARGUMENT, "{} is {}; expected a power of two from 16 to 65536", name, size);
  }
  return std::countr_zero(static_cast<uint32_t>(size));
}

Indices as_indices(const Tensor& tensor) {
  const Matrix matrix = as_matrix(tensor, tensor.rank());
  return {static_cast<const int32_t*>(matrix.data), matrix.outer_stride, matrix.inner_stride};
}

class Checker {
 public:
  Checker(const tw_attention_args& args, Operands& operands)
      : args_(args),
        operands_(operands),
        q_(operands.add(args.q, "q")),
        k_(operands.add(args.k, "k", cache_access())),
        v_(operands.add(args.v, "v", cache_access())) {}

  Attention check(Access results) {
    check_combination(args_);
    read_heads();
    read_queries();
    read_keys();
    read_windows();
    read_numbers();
    read_masks();
    read_new_keys();
    read_results(results);
    return problem_;
  }

 private:
  [[nodiscard]] Access cache_access() const {
    return args_.new_k == nullptr ? Access::read : Access::write;
  }

  void read_heads();
  void read_queries();
  void read_keys();
  void read_pages();
  void read_windows();
  void read_numbers();
  void read_masks();
  void read_new_keys();
  void read_results(Access results);

  const tw_attention_args& args_;
  Operands& operands_;
  Tensor q_;
  Tensor k_;
  Tensor v_;
  Attention problem_;
};

void Checker::read_heads() {
  for (const Tensor* tensor : {&q_, &k_, &v_}) {
    require_heads(*tensor);
    if (tensor->dtype() != q_.dtype()) {
      fail(TW_ERROR_TYPE, "q has type {} and {} has type {}; expected the same", q_.type().name,
           tensor->name(), tensor->type().name);
    }
  }
  const auto refuse = [](const Tensor& first, const Tensor& second, const char* expected) {
    fail(TW_ERROR_ARGUMENT, "{} has shape {} and {} has shape {}; expected {}", first.name(),
         shape_text(first.shape()), second.name(), shape_text(second.shape()), expected);
  };
  const auto heads = static_cast<int>(q_.shape()[1]);
  const auto key_heads = static_cast<int>(k_.shape()[1]);
  if (q_.shape()[3] != k_.shape()[3]) {
    refuse(q_, k_, "the same head size");
  }
  if (heads != key_heads && (key_heads == 0 || heads == 0 || heads % key_heads != 0)) {
    refuse(q_, k_, "q's heads to be a multiple of k's");
  }
  if (!std::ranges::equal(k_.shape().first(3), v_.shape().first(3))) {
    refuse(k_, v_, "them to differ only in the head size");
  }
  problem_.heads = heads;
  problem_.key_heads = key_heads;
  problem_.head_size = static_cast<int>(q_.shape()[3]);
  problem_.value_size = static_cast<int>(v_.shape()[3]);
  problem_.q = as_matrix(q_);
  problem_.k = as_matrix(k_);
  problem_.v = as_matrix(v_);
}

// The bound on the lengths of the sequences that are packed in `tensor`.
int longest_packed(const Tensor& tensor, int64_t bound, const char* bound_name) {
  if (tensor.shape()[0] != 1) {
    fail(TW_ERROR_ARGUMENT, "{} has shape {}; expected a first axis of 1 for packed sequences",
         tensor.name(), shape_text(tensor.shape()));
  }
  require_range(bound, bound_name, 0, TW_MAX_ATTENTION_SIZE);
  return static_cast<int>(bound == 0 ? tensor.shape()[2] : bound);
}

void Checker::read_queries() {
  int64_t batch = q_.shape()[0];
  problem_.query_rows = static_cast<int>(q_.shape()[2]);
  problem_.queries = problem_.query_rows;
  if (args_.query_starts != nullptr) {
    const Tensor starts = operands_.add(args_.query_starts, "query_starts");
    starts.require_type(DType::i32);
    if (starts.rank() != 1 || starts.is_empty()) {
      fail(TW_ERROR_ARGUMENT, "query_starts has shape {}; expected [B + 1]",
           shape_text(starts.shape()));
    }
    batch = starts.shape()[0] - 1;
    problem_.query_starts = as_indices(starts);
    problem_.queries = longest_packed(q_, args_.max_queries, "max_queries");
  }
  if (batch > TW_MAX_ATTENTION_SIZE / std::max(problem_.heads, 1)) {
    fail(TW_ERROR_ARGUMENT, "there are {} sequences of {} heads; expected at most {} heads in all",
         batch, problem_.heads, TW_MAX_ATTENTION_SIZE);
  }
  problem_.batch = static_cast<int>(batch);
}

void Checker::read_keys() {
  const int64_t batch = problem_.batch;
  problem_.key_rows = static_cast<int>(k_.shape()[2]);
  problem_.keys = problem_.key_rows;
  if (args_.key_lengths != nullptr) {
    problem_.key_lengths =
        as_indices(operands_.add(args_.key_lengths, "key_lengths", DType::i32, Sizes<1>{batch}));
  }
  if (args_.key_starts != nullptr) {
    problem_.key_starts =
        as_indices(operands_.add(args_.key_starts, "key_starts", DType::i32, Sizes<1>{batch + 1}));
    problem_.keys = longest_packed(k_, args_.max_keys, "max_keys");
  } else if (args_.page_table != nullptr) {
    read_pages();
  } else if (k_.shape()[0] != batch) {
    fail(TW_ERROR_ARGUMENT, "k has shape {}; expected a first axis of {}, the number of sequences",
         shape_text(k_.shape()), batch);
  }
}

void Checker::read_pages() {
  const Tensor table = operands_.add(args_.page_table, "page_table");
  table.require_type(DType::i32);
  if (table.rank() != 2 || table.shape()[0] != problem_.batch) {
    fail(TW_ERROR_ARGUMENT, "page_table has shape {}; expected [{}, P]", shape_text(table.shape()),
         problem_.batch);
  }
  if (problem_.key_rows == 0) {
    fail(TW_ERROR_ARGUMENT, "k has shape {}; expected pages of at least one key",
         shape_text(k_.shape()));
  }
  if (table.shape()[1] > TW_MAX_ATTENTION_SIZE / problem_.key_rows) {
    fail(TW_ERROR_ARGUMENT, "page_table has shape {}, for pages of {}; expected at most {} keys",
         shape_text(table.shape()), problem_.key_rows, TW_MAX_ATTENTION_SIZE);
  }
  problem_.page_table = as_indices(table);
  problem_.pages = static_cast<int>(k_.shape()[0]);
  problem_.keys = static_cast<int>(table.shape()[1]) * problem_.key_rows;
}

void Checker::read_windows() {
  if (args_.alignment != TW_BOTTOM_RIGHT && args_.alignment != TW_TOP_LEFT) {
    fail(TW_ERROR_ARGUMENT, "alignment is {}; expected a tw_alignment", args_.alignment);
  }
  const int right = clamped(args_.window_right, "window_right", -1);
  problem_.top_left = args_.alignment == TW_TOP_LEFT;
  problem_.window_left = clamped(args_.window_left, "window_left", -1);
  problem_.window_right = args_.causal != 0 ? 0 : right;
  problem_.sink_tokens = clamped(args_.sink_tokens, "sink_tokens", 0);
}

void Checker::read_numbers() {
  if (args_.precision != TW_PRECISION_FULL && args_.precision != TW_PRECISION_8BIT) {
    fail(TW_ERROR_ARGUMENT, "precision is {}; expected a tw_precision", args_.precision);
  }
  problem_.eight_bit = args_.precision == TW_PRECISION_8BIT;
  problem_.scale =
      static_cast<float>(std::isnan(args_.scale) ? 1 / std::sqrt(problem_.head_size) : args_.scale);
  problem_.soft_cap = static_cast<float>(args_.soft_cap);
  problem_.dropout = static_cast<float>(args_.dropout);
  if (std::isinf(problem_.scale)) {
    fail(TW_ERROR_ARGUMENT, "scale is {}; expected a number that f32 holds", args_.scale);
  }
  if (args_.soft_cap < 0 || (args_.soft_cap != 0 && !std::isnormal(problem_.soft_cap))) {
    fail(TW_ERROR_ARGUMENT, "soft_cap is {}; expected 0, or a positive number that f32 holds",
         args_.soft_cap);
  }
  if (std::isnan(args_.dropout) || args_.dropout < 0 || problem_.dropout >= 1) {
    fail(TW_ERROR_ARGUMENT, "dropout is {}; expected at least 0 and less than 1", args_.dropout);
  }
  problem_.seed = args_.seed;
  if (args_.device_seed != nullptr) {
    problem_.device_seed =
        as_indices(operands_.add(args_.device_seed, "device_seed", DType::i32, Sizes<1>{2}));
  }
}

void Checker::read_masks() {
  const Sizes<4> scores = {problem_.batch, problem_.heads, problem_.queries, problem_.keys};
  if (args_.mask != nullptr) {
    const Tensor mask = operands_.add(args_.mask, "mask");
    if (mask.dtype() != DType::boolean && !mask.type().is_float()) {
      fail(TW_ERROR_TYPE, "mask has type {}; expected bool, f32, f16 or bf16", mask.type().name);
    }
    mask.require_broadcasts_to(scores, "the scores'");
    problem_.mask = as_matrix(mask);
  }
  if (args_.block_mask != nullptr) {
    problem_.block_row_bits = block_bits(args_.block_rows, "block_rows");
    problem_.block_column_bits = block_bits(args_.block_columns, "block_columns");
    const Sizes<4> blocks = {scores[0], scores[1], divide_up(problem_.queries, args_.block_rows),
                             divide_up(problem_.keys, args_.block_columns)};
    const Tensor mask = operands_.add(args_.block_mask, "block_mask");
    mask.require_type(DType::boolean);
    mask.require_broadcasts_to(blocks, "the blocks'");
    problem_.block_mask = as_matrix(mask);
  }
  if (args_.alibi_slopes != nullptr) {
    const Tensor slopes = operands_.add(args_.alibi_slopes, "alibi_slopes");
    slopes.require_type(DType::f32);
    slopes.require_broadcasts_to(Shape(scores).first(2), "the heads'");
    problem_.alibi_slopes = as_matrix(slopes, 2);
  }
}

void Checker::read_new_keys() {
  if (args_.new_k == nullptr) {
    return;
  }
  const auto read = [&](const tw_tensor* view, const char* name, int64_t size) {
    const Sizes<4> shape = {q_.shape()[0], problem_.key_heads, q_.shape()[2], size};
    return as_matrix(operands_.add(view, name, q_.dtype(), shape));
  };
  problem_.new_k = read(args_.new_k, "new_k", problem_.head_size);
  problem_.new_v = read(args_.new_v, "new_v", problem_.value_size);
}

void Checker::read_results(Access results) {
  const Sizes<4> shape = attention_output_shape(q_, v_);
  problem_.out = as_matrix(operands_.add(args_.out, "out", q_.dtype(), shape, results));
  if (args_.lse != nullptr) {
    problem_.lse =
        as_matrix(operands_.add(args_.lse, "lse", DType::f32, Shape(shape).first(3), results), 3);
  }
}

}  // namespace

void require_heads(const Tensor& tensor) {
  tensor.require_float();
  const auto refuse = [&](const std::string& expected) {
    fail(TW_ERROR_ARGUMENT, "{} has shape {}; expected {}", tensor.name(),
         shape_text(tensor.shape()), expected);
  };
  if (tensor.rank() != 4) {
    refuse("four axes, [batch, heads, sequence, head size]");
  }
  if (tensor.shape()[3] < 1 || tensor.shape()[3] > TW_MAX_HEAD_SIZE) {
    refuse(fmt::format("a head size of 1 to {}", TW_MAX_HEAD_SIZE));
  }
  if (std::ranges::max(tensor.shape()) > TW_MAX_ATTENTION_SIZE) {
    refuse(fmt::format("no size above {}", TW_MAX_ATTENTION_SIZE));
  }
}

std::array<int64_t, 4> attention_output_shape(const Tensor& q, const Tensor& v) {
  return {q.shape()[0], q.shape()[1], q.shape()[2], v.shape()[3]};
}

Attention check_attention(const tw_attention_args& args, Access results, Operands& operands) {
  Attention problem = Checker(args, operands).check(results);
  // A bound past the rows that there are shapes the masks, but should cost nothing.
  problem.queries = std::min(problem.queries, problem.query_rows);
  if (problem.key_starts.exists()) {
    problem.keys = std::min(problem.keys, problem.key_rows);
  }
  return problem;
}

}  // namespace tw::api
