// Attention's definition, one row of an output at a time, so that a large result can be sampled.
//
// Arguments are valid and in host memory. Nothing here is shared with the back ends but the hash
// that says which weights dropout drops.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "common/attention_rules.h"
#include "reference/elements.h"
#include "tilewright/attention.h"

namespace tw::reference {

// A sequence's rows in q, or in a k that is not paged.
struct Rows {
  int64_t outer = 0;  // on the first axis
  int64_t first = 0;
  int64_t count = 0;
};

int64_t sequence_count(const tw_attention_args& args);
Rows query_rows(const tw_attention_args& args, int64_t sequence);
Rows key_rows(const tw_attention_args& args, int64_t sequence);

// Where a sequence's key starts in k, and its value in v.
Index key_index(const tw_attention_args& args, int64_t sequence, int64_t key_head, int64_t key);

// Writes new_k and new_v, if there are any, into the cache. This comes before all else.
void append(const tw_attention_args& args);

// A row of out, d_q, d_k or d_v is a sum of weighted rows of v, k, q or d_out, with one term for
// each query and key that see each other. The sizes bound a kernel's rounding errors.
struct Term {
  std::span<const float> row;  // in the HeadGroup that made the term
  double weight = 0;
  double probability = 0;      // before dropout
  double product_size = 0;     // |scale| |q| |k|
  double exponent_size = 0;    // of all else that goes into score - lse
  double difference_size = 0;  // of the weight, had nothing cancelled in it
};

using Terms = std::vector<Term>;

std::vector<double> add_up(const Terms& terms, int64_t columns);

struct Softmax {
  Terms terms;
  double lse = 0;
};

// One sequence's key head, with the query heads that read it. `member` counts among those.
class HeadGroup {
 public:
  // With `backward`, whose out and lse are taken as given, it also has gradients.
  HeadGroup(const tw_attention_args& args, int64_t sequence, int64_t key_head,
            const tw_attention_backward_args* backward = nullptr);

  [[nodiscard]] Softmax out(int64_t member, int64_t query) const;
  [[nodiscard]] Terms d_q(int64_t member, int64_t query) const;
  [[nodiscard]] Terms d_k(int64_t key) const;
  [[nodiscard]] Terms d_v(int64_t key) const;

 private:
  // A row that was copied out of its tensor. f32 holds every element exactly.
  struct Vector {
    std::vector<float> elements;
    double norm = 0;

    Vector() = default;
    Vector(const tw_tensor& tensor, const Index& start);
  };

  struct Query {
    int64_t head;
    int64_t index;
    Dropout dropout;
    Vector q;
    Vector d_out = {};
    double lse = 0;
    double delta = 0;  // dot(d_out, out) - d_lse
    double delta_size = 0;
  };

  struct Score {
    double value;
    double slope;  // against dot(q, k)
    double kept;   // what dropout multiplies the weight by
    double product_size;
    double addends_size;

    // The term of a row that has this score's probability as its weight, dropout included.
    [[nodiscard]] Term weigh(const Vector& row, double lse) const;
  };

  [[nodiscard]] Query read_query(int64_t head, int64_t index) const;
  [[nodiscard]] bool is_in_view(const Query& query, int64_t key) const;
  [[nodiscard]] std::optional<Score> score(const Query& query, int64_t key) const;

  // Adds `row`, weighted by the gradient of dot(q, k), if the query sees the key.
  void add_product_gradient(const Query& query, int64_t key, const Vector& row, Terms& terms) const;

  const tw_attention_args& args_;
  const tw_attention_backward_args* backward_;
  double scale_;
  int64_t sequence_;
  int64_t first_head_;
  Rows rows_;
  int64_t diagonal_ = 0;  // query i stands at key i + diagonal
  std::vector<Vector> keys_;
  std::vector<Vector> values_;
  std::vector<Query> queries_;  // of all members, for the gradients only
};

struct MergedElement {
  double out = 0;
  double lse = 0;
  double terms_magnitude = 0;  // of the two that add up to `out`
};

// The element of out at `index`, and the lse of its row. Neither output of `args` is used.
MergedElement merged_element(const tw_attention_merge_args& args, const Index& index);

}  // namespace tw::reference
