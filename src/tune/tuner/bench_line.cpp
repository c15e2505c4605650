#include "tune/tuner/bench_line.h"

#include <cmath>

#include "core/error.h"
#include "core/split.h"
#include "core/text.h"

namespace tw::tune {
namespace {

// These choose, time or call a kernel there, and leave the result as it is.
constexpr std::string_view idle_options =
    "api_method algo_method solution_index requested_solution splitk wgm print_kernel_info i iters "
    "j cold_iters rotating flush use_gpu_timer skip_slow_solution_ratio initialization device v "
    "verify workspace use_user_args any_stride stride_c stride_d stride_e lde scale_type function "
    "f uniform_summation_order";

bool is_option(std::string_view word) {
  return word.size() > 1 && word[0] == '-' && std::isdigit(static_cast<uint8_t>(word[1])) == 0 &&
         word[1] != '.' && word != "-inf";
}

bool is_off(std::string_view value) {
  return value == "0" || value == "false";
}

// Each option is taken once, so that those which nobody asked for remain.
class Options {
 public:
  explicit Options(std::string_view arguments) {
    const std::vector<std::string_view> words = words_of(arguments, " \t\r=");
    for (size_t index = 0; index < words.size(); ++index) {
      const std::string_view word = words[index];
      if (word.starts_with('#')) {
        break;
      }
      if (!is_option(word)) {
        fail(TW_ERROR_FORMAT, "found {:?}; expected an option", word);
      }
      const bool has_value =
          index + 1 < words.size() && !is_option(words[index + 1]) && words[index + 1][0] != '#';
      values[lower_case(word.substr(word[1] == '-' ? 2 : 1))] =
          has_value ? lower_case(words[++index]) : "1";
    }
  }

  std::string word(const std::string& name, const std::string& otherwise) {
    const auto option = values.extract(lower_case(name));
    return option && option.mapped() != "default" ? option.mapped() : otherwise;
  }

  double number(const std::string& name, double otherwise) {
    const std::string text = word(name, fmt::to_string(otherwise));
    char* end = nullptr;
    const double value = std::strtod(text.c_str(), &end);
    if (*end != '\0' || std::isnan(value)) {
      fail(TW_ERROR_FORMAT, "--{} is {:?}; expected a number", name, text);
    }
    return value;
  }

  int64_t size(const std::string& name, int64_t otherwise, int64_t most = TW_MAX_MATMUL_SIZE) {
    const double value = number(name, static_cast<double>(otherwise));
    if (value < 0 || value > static_cast<double>(most) || value != std::floor(value)) {
      fail(TW_ERROR_FORMAT, "--{} is {}; expected a whole number from 0 to {}", name, value, most);
    }
    return static_cast<int64_t>(value);
  }

  bool flag(const std::string& name) { return !is_off(word(name, "0")); }

  // One of the letters.
  char letter(const std::string& name, std::string_view letters) {
    const std::string text = word(name, {letters[0]});
    if (text.size() != 1 || letters.find(text) == std::string_view::npos) {
      fail(TW_ERROR_FORMAT, "--{} is {:?}; expected one of {}", name, text,
           fmt::join(letters, ", "));
    }
    return text[0];
  }

  DType type(const std::string& name, DType otherwise) {
    using enum DType;
    static const std::map<std::string, DType> types = {{"f32_r", f32},
                                                       {"f64_r", f64},
                                                       {"f16_r", f16},
                                                       {"bf16_r", bf16},
                                                       {"i8_r", i8},
                                                       {"i32_r", i32},
                                                       {"f8_r", e4m3},
                                                       {"f8_fnuz_r", e4m3_fnuz},
                                                       {"bf8_r", e5m2},
                                                       {"f6_r", e2m3},
                                                       {"bf8_fnuz_r", e5m2_fnuz},
                                                       {"bf6_r", e3m2},
                                                       {"f4_r", e2m1_x2}};
    const std::string text = word(name, "");
    if (!text.empty() && !types.contains(text)) {
      fail(TW_ERROR_TYPE, "--{} is {:?}; the tuner has no such type", name, text);
    }
    return text.empty() ? otherwise : types.at(text);
  }

  std::map<std::string, std::string> values;
};

BlasOperand read_operand(Options& options, const std::string& letter, DType precision,
                         BlasProblem& problem) {
  BlasOperand operand = {
      .dtype = options.type(letter + "_type", precision),
      .is_transposed = options.letter("trans" + letter, "ntc") != 'n',
      .leading = options.size("ld" + letter, 0),
      .is_shared = options.number("stride_" + letter, 1) == 0 && problem.batch > 1};
  operand.is_swizzled = options.flag("swizzle" + letter);
  const int64_t scale = options.size("scale" + letter, 0, 3);
  operand.scale =
      std::array{Per::nothing, Per::tensor, letter == "a" ? Per::m : Per::n, Per::nothing}.at(
          scale);
  operand.block = scale == 3 ? 32 : 0;
  const DType multiplied = options.type("compute_input_type" + letter, operand.dtype);
  problem.is_narrowed =
      problem.is_narrowed || info(multiplied).precision < info(operand.dtype).precision;
  return operand;
}

void read_epilogue(Options& options, BlasProblem& problem) {
  problem.alpha = options.number("alpha", 1);
  problem.beta = options.number("beta", 0);
  problem.c_is_d = options.flag("c_equal_d");
  const bool scales_c = options.flag("scaleC");
  problem.scales_c_and_d = options.flag("scaleD") || scales_c;
  problem.alpha_vector = options.flag("scaleAlpha_vector") ? Per::m : Per::nothing;
  problem.bias = options.flag("bias_vector") ? Per::m : Per::nothing;
  problem.bias_type = options.type("bias_type", problem.d.dtype);
  problem.bias_source = options.letter("bias_source", "dab");
  problem.has_amax = options.flag("amaxD");
  problem.is_gradient = options.flag("gradient");
  const std::string name = options.word("activation_type", "none");
  const std::optional<tw_activation> activation = blas_activation(name);
  if (!activation) {
    fail(TW_ERROR_TYPE, "--activation_type is {:?}; the library has no such activation", name);
  }
  problem.activation = *activation;
  problem.activation_arguments = {options.number("activation_arg1", 1),
                                  options.number("activation_arg2", 1)};
  if (problem.activation == TW_ACTIVATION_RELU && problem.activation_arguments[0] != 1 &&
      problem.activation_arguments[0] != 0) {
    fail(TW_ERROR_TYPE, "--activation_arg1 is given; the library's relu has no threshold");
  }
  const DType e_type = options.type("aux_type", problem.d.dtype);
  if (options.flag("use_e") || (problem.is_gradient && name != "none")) {
    problem.e_type = e_type;
  }
}

}  // namespace

BlasProblem read_bench_line(std::string_view arguments, Job& job) {
  Options options(arguments);
  BlasProblem problem = {.m = options.size("m", options.size("sizem", 128)),
                         .n = options.size("n", options.size("sizen", 128)),
                         .k = options.size("k", options.size("sizek", 128)),
                         .batch = options.size("batch_count", 1)};
  for (const auto& [name, value] : options.values) {
    if (name.starts_with("stride_") && value != "0") {
      job.idle_keys.insert("--" + name);
    }
  }
  const DType precision = options.type("precision", options.type("r", DType::f16));
  problem.a = read_operand(options, "a", precision, problem);
  problem.b = read_operand(options, "b", precision, problem);
  problem.c = {.dtype = options.type("c_type", precision), .leading = options.size("ldc", 0)};
  problem.d = {.dtype = options.type("d_type", precision), .leading = options.size("ldd", 0)};
  const std::string compute = options.word("compute_type", "f32_r");
  const std::vector computes = words_of("f32_r f64_r i32_r xf32_r f16_r f32_f16_r f32_bf16_r");
  if (std::ranges::count(computes, compute.substr(compute.starts_with("c_") ? 2 : 0)) == 0) {
    fail(TW_ERROR_FORMAT, "--compute_type is {:?}; expected a real type such as f32_r", compute);
  }
  problem.is_tf32 = compute.ends_with("xf32_r");
  if (compute.ends_with("f64_r") && problem.a.dtype != DType::f64) {
    fail(TW_ERROR_TYPE, "--compute_type is {:?}; the library needs f64 operands for that", compute);
  }
  if (problem.is_narrowed || compute.ends_with("16_r")) {
    job.notes.insert("a compute type is narrower than the operands': the library is more precise");
  }
  read_epilogue(options, problem);
  const std::vector<std::string_view> idle = words_of(idle_options);
  for (const auto& [name, value] : options.values) {
    if (std::ranges::count(idle, name) == 0 && !is_off(value)) {
      fail(TW_ERROR_TYPE, "--{} is given; the tuner has no such feature", name);
    }
    job.idle_keys.insert((name.size() == 1 ? "-" : "--") + name);
  }
  return problem;
}

}  // namespace tw::tune
