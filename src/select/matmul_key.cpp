#include "select/matmul_key.h"

#include <charconv>

#include "core/dtype.h"
#include "core/error.h"
#include "core/split.h"
#include "select/gemm_shape.h"
#include "tilewright/matmul.h"

namespace tw::select {
namespace {

constexpr std::array<std::string_view, 4> size_names = {"m=", "n=", "k=", "batch="};

std::string_view form_of(const Matrix& matrix) {
  if (matrix.row_stride == 0) {
    return matrix.column_stride == 0 ? "scalar" : "row";
  }
  if (matrix.column_stride == 0) {
    return "column";
  }
  return matrix.column_stride == 1 ? "rows" : (matrix.row_stride == 1 ? "columns" : "strided");
}

// Activations that differ only in their arguments share a name.
std::string_view activation_of(const GeneralMatmul& problem) {
  constexpr std::array by_family = {TW_ACTIVATION_NONE,    TW_ACTIVATION_LEAKY_RELU,
                                    TW_ACTIVATION_CLAMP,   TW_ACTIVATION_CLIPPED_RELU,
                                    TW_ACTIVATION_SWISH,   TW_ACTIVATION_GELU,
                                    TW_ACTIVATION_SIGMOID, TW_ACTIVATION_TANH};
  if (problem.has_rare_activation) {
    return key_activations.at(by_family.at(static_cast<size_t>(problem.rare.curve.family)));
  }
  return key_activations.at(static_cast<size_t>(problem.epilogue.activation));
}

class Words {
 public:
  explicit Words(const GeneralMatmul& problem) : problem_(problem) {
    text_.reserve(128);
    add_operands();
    add_epilogue();
    add_options();
  }

  std::string take() { return std::move(text_); }

 private:
  void add(bool is_there, std::string_view word) { text_ += is_there ? word : ""; }

  void add_matrix(std::string_view name, const Matrix& matrix) {
    text_.append(name).append(info(matrix.dtype).name).append(":").append(form_of(matrix));
    const bool has_batch = problem_.batch.outer * problem_.batch.inner > 1;
    add(has_batch && matrix.outer_stride == 0 && matrix.inner_stride == 0, ":shared");
  }

  void add_term(std::string_view name, const Matrix& matrix) {
    if (matrix.data != nullptr) {
      add_matrix(name, matrix);
    }
  }

  void add_operand(std::string_view name, const Matrix& matrix, int64_t height, int64_t width) {
    add_matrix(name, matrix);
    add(!has_aligned_rows(matrix, height, width) &&
            !has_aligned_rows(matrix.transposed(), width, height),
        ":unaligned");
  }

  void add_coding(char operand, const Coding& coding) {
    add(coding.positions.data != nullptr, ":sparse");
    add(coding.is_indirect, ":listed");
    add(coding.is_all_ones, ":ones");
    if (const BlockScales& scales = coding.scales; scales.values.data != nullptr) {
      text_ += fmt::format(" blocks_{}={}:{}:{}", operand, info(scales.values.dtype).name,
                           scales.line_shift, scales.depth_shift);
      add(coding.zeros.data != nullptr, ":zeros");
    }
  }

  void add_operands() {
    add_operand("a=", problem_.a, problem_.m, problem_.k);
    add_coding('a', problem_.a_coding);
    if (problem_.packed_b != nullptr) {
      text_.append(" b=").append(info(problem_.b.dtype).name).append(":packed");
    } else {
      add_operand(" b=", problem_.b, problem_.k, problem_.n);
    }
    add_coding('b', problem_.b_coding);
  }

  void add_epilogue() {
    const Epilogue& epilogue = problem_.epilogue;
    const RareSteps& rare = problem_.rare;
    add_operand(" out=", epilogue.out, problem_.m, problem_.n);
    add(rare.out_is_indirect, ":listed");
    add_term(" c=", epilogue.c);
    add(rare.c_is_indirect, ":listed");
    add_term(" bias=", epilogue.bias);
    add_term(" scale_a=", rare.row_scale);
    add_term(" scale_b=", rare.column_scale);
    add_term(" scale=", rare.scale);
    add_term(rare.is_gradient ? " gradient_at=" : " pre_activation=", rare.pre_activation);
    if (const std::string_view activation = activation_of(problem_); activation != "none") {
      text_.append(" activation=").append(activation);
    }
  }

  void add_options() {
    const RareSteps& rare = problem_.rare;
    // Only for an integer output does alpha change the kernel.
    add(problem_.epilogue.out.dtype == DType::i32 && problem_.epilogue.alpha != 1, " alpha");
    add(rare.scale_c != nullptr || rare.scale_out != nullptr, " scale_c_or_out");
    add(rare.amax != nullptr, " amax");
    add(rare.rounding.seed != nullptr, " stochastic");
    add(problem_.precision == MatmulPrecision::tf32, " tf32");
    add(problem_.precision == MatmulPrecision::fast_fp8, " fast_fp8");
    add(problem_.groups.sizes != nullptr, problem_.groups.are_ends ? " group_ends" : " group_rows");
  }

  const GeneralMatmul& problem_;
  std::string text_;
};

}  // namespace

std::string MatmulKey::text() const {
  return fmt::format("m={} n={} k={} batch={} {}", sizes[0], sizes[1], sizes[2], sizes[3], kind);
}

MatmulKey MatmulKey::parse(std::string_view text) {
  std::vector<std::string_view> words = words_of(text);
  words.resize(std::max(words.size(), size_names.size()));
  MatmulKey key;
  for (size_t axis = 0; axis < size_names.size(); ++axis) {
    const std::string_view word = words[axis];
    const std::string_view name = size_names[axis];
    const char* end = word.data() + word.size();
    int64_t& size = key.sizes[axis] = -1;
    if (!word.starts_with(name) ||
        std::from_chars(word.data() + name.size(), end, size).ptr != end || size < 0 ||
        size > TW_MAX_MATMUL_SIZE) {
      fail(TW_ERROR_FORMAT, "found {:?}; expected {}SIZE", word, name);
    }
  }
  key.kind = fmt::to_string(fmt::join(words.begin() + size_names.size(), words.end(), " "));
  return key;
}

bool is_known_transposed(const GeneralMatmul& problem) {
  return form_of(problem.epilogue.out) == "columns" && problem.packed_b == nullptr &&
         problem.groups.sizes == nullptr;
}

MatmulKey key_of(const GeneralMatmul& problem) {
  if (is_known_transposed(problem)) {
    return key_of(problem.transposed());
  }
  return {Words(problem).take(),
          {problem.m, problem.n, problem.k, problem.batch.outer * problem.batch.inner}};
}

}  // namespace tw::select
