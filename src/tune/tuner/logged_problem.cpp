// The reverse of select::key_of, as far as a key tells: its strides, values and groups are made up.
#include <algorithm>

#include "common/arithmetic.h"
#include "core/error.h"
#include "core/split.h"
#include "core/text.h"
#include "tune/tuner/job.h"

namespace tw::tune {
namespace {

class KeyReader {
 public:
  explicit KeyReader(const select::MatmulKey& key)
      : problem_{.label = key.text(),
                 .matmul = {.m = key.sizes[0], .n = key.sizes[1], .k = key.sizes[2]},
                 .key = key},
        batch_(key.sizes[3]) {
    for (const std::string_view word : words_of(key.kind)) {
      const size_t equals = std::min(word.find('='), word.size());
      words_[word.substr(0, equals)] =
          fields_of(word.substr(std::min(equals + 1, word.size())), ":");
    }
  }

  Problem read() {
    read_matrices();
    read_epilogue();
    read_groups();
    if (!words_.empty()) {
      fail(TW_ERROR_FORMAT, "{:?} is not a word of a matmul's line", words_.begin()->first);
    }
    return std::move(problem_);
  }

 private:
  // What follows a word's name: "bf16:rows:unaligned".
  struct Fields : std::vector<std::string_view> {
    [[nodiscard]] bool has(std::string_view field) const {
      return std::ranges::count(*this, field) > 0;
    }
  };

  std::optional<Fields> take(std::string_view name) {
    const auto word = words_.extract(name);
    return word ? std::optional(Fields{word.mapped()}) : std::nullopt;
  }

  Fields require(std::string_view name) {
    const std::optional<Fields> fields = take(name);
    if (!fields) {
      fail(TW_ERROR_FORMAT, "{}=TYPE:LAYOUT is missing", name);
    }
    return *fields;
  }

  [[nodiscard]] Sizes batch_of(const Fields& fields) const {
    return (batch_ > 1 && !fields.has("shared")) || fields.has("listed") ? Sizes{batch_} : Sizes{};
  }

  Layout layout_of(const Fields& fields, tw_indirect bit) {
    problem_.indirect |= fields.has("listed") ? bit : 0;
    const std::vector layouts = words_of("rows columns row column scalar strided packed");
    if (fields.size() < 2 || std::ranges::count(layouts, fields[1]) == 0) {
      fail(TW_ERROR_FORMAT, "found {}; expected TYPE:LAYOUT, with one of {}",
           fmt::join(fields, ":"), fmt::join(layouts, ", "));
    }
    const bool is_aligned = !fields.has("unaligned");
    return {.transposed = fields.has("columns") || fields.has("column"),
            .step = fields.has("strided") ? 2 : 1,
            .alignment = is_aligned ? 16 : 1,
            .offset = is_aligned ? 0 : 1};
  }

  // A tensor that broadcasts to the output.
  std::optional<Addend> term(std::string_view name) {
    const std::optional<Fields> fields = take(name);
    if (!fields) {
      return std::nullopt;
    }
    Sizes shape = batch_of(*fields);
    shape.push_back(fields->has("scalar") || fields->has("row") ? 1 : matmul_.m);
    shape.push_back(fields->has("scalar") || fields->has("column") ? 1 : matmul_.n);
    Layout layout = layout_of(*fields, TW_INDIRECT_C);
    layout.transposed = fields->has("columns");
    layout.alignment = 1;
    return Addend{shape, parse_dtype(fields->front()), layout};
  }

  // "TYPE:LINES:DEPTH", with a block's sides as exponents of 2.
  std::optional<Addend> blocks(std::string_view name, Sizes shape, bool is_b) {
    const std::optional<Fields> fields = take(name);
    if (!fields) {
      return term(is_b ? "scale_b" : "scale_a");
    }
    const auto count = [&](size_t field, int64_t size) {
      const int shift = field < fields->size() ? parse_integer((*fields)[field]).value_or(-1) : -1;
      if (shift < 0 || shift > BlockScales::whole_axis) {
        fail(TW_ERROR_FORMAT, "expected {}=TYPE:EXPONENT:EXPONENT", name);
      }
      return divide_up(size, int64_t{1} << shift);
    };
    shape.push_back(is_b ? count(2, matmul_.k) : count(1, matmul_.m));
    shape.push_back(is_b ? count(1, matmul_.n) : count(2, matmul_.k));
    matmul_.has_zeros = matmul_.has_zeros || fields->has("zeros");
    return Addend{shape, parse_dtype(fields->front())};
  }

  void read_matrices() {
    const Fields a = require("a");
    const Fields b = require("b");
    const Fields out = require("out");
    matmul_.dtype = parse_dtype(a.front());
    matmul_.b_dtype = parse_dtype(b.front());
    matmul_.out_dtype = parse_dtype(out.front());
    matmul_.a = layout_of(a, TW_INDIRECT_A);
    matmul_.b = layout_of(b, TW_INDIRECT_B);
    matmul_.out = layout_of(out, TW_INDIRECT_OUT);
    matmul_.packed = b.has("packed");
    matmul_.a_batch = words_.contains("group_ends") ? Sizes{} : batch_of(a);
    matmul_.b_batch = matmul_.packed ? Sizes{} : batch_of(b);
    matmul_.a_is_sparse = a.has("sparse");
    matmul_.b_is_sparse = b.has("sparse");
    matmul_.scale_a = blocks("blocks_a", matmul_.a_batch, false);
    matmul_.scale_b = blocks("blocks_b", matmul_.b_batch, true);
  }

  void read_epilogue() {
    // A pick serves any alpha and beta, so it is checked with some that count.
    matmul_.alpha = take("alpha") || matmul_.out_dtype != DType::i32 ? 2 : 1;
    matmul_.c = term("c");
    matmul_.beta = matmul_.c ? 3 : 0;
    matmul_.bias = term("bias");
    matmul_.scale = term("scale");
    matmul_.is_gradient = words_.contains("gradient_at");
    matmul_.pre_activation = term(matmul_.is_gradient ? "gradient_at" : "pre_activation");
    if (const std::optional<Fields> name = take("activation")) {
      const auto* found = std::ranges::find(select::key_activations, name->front());
      if (found == select::key_activations.end()) {
        fail(TW_ERROR_FORMAT, "{:?} is not an activation", name->front());
      }
      matmul_.activation = static_cast<tw_activation>(found - select::key_activations.begin());
      matmul_.activation_arguments = {0.5, 2};
    }
    matmul_.scales_c_and_out = take("scale_c_or_out").has_value();
    matmul_.has_amax = take("amax").has_value();
    matmul_.rounds_stochastically = take("stochastic").has_value();
    matmul_.precision =
        take("tf32") ? TW_MATMUL_TF32 : (take("fast_fp8") ? TW_MATMUL_FAST_FP8 : TW_MATMUL_FULL);
  }

  // The log does not have the groups' sizes, which only the device reads: here they are equal.
  void read_groups() {
    const bool has_ends = take("group_ends").has_value();
    if (!has_ends && !take("group_rows")) {
      return;
    }
    if (batch_ > 1 << 20) {
      fail(TW_ERROR_FORMAT, "batch={} is over the limit of 2^20 groups", batch_);
    }
    matmul_.b_batch = {batch_};
    for (int64_t group = 1; group <= batch_; ++group) {
      (has_ends ? matmul_.group_ends : matmul_.group_rows)
          .push_back(static_cast<int>(has_ends ? matmul_.m * group / batch_ : matmul_.m));
    }
  }

  Problem problem_;
  MatmulCase& matmul_ = problem_.matmul;
  const int64_t batch_;
  std::map<std::string_view, std::vector<std::string_view>> words_;
};

}  // namespace

Problem logged_problem(const select::MatmulKey& key) {
  return KeyReader(key).read();
}

}  // namespace tw::tune
