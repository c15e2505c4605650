// A config's ProblemType, and the GlobalParameters that change its problems.
#include <algorithm>
#include <bit>
#include <limits>

#include "tune/tuner/tensile.h"

namespace tw::tune {
namespace {

// The keys that are read here or with a size group.
constexpr std::string_view type_keys =
    "OperationType DataType DataTypeA DataTypeB MacDataTypeA MacDataTypeB DestDataType "
    "ComputeDataType DataTypeE DataTypeAmaxD F32XdlMathOp TransposeA TransposeB UseBeta Batched "
    "StridedBatched SetConstStrideA SetConstStrideB SetConstStrideBias GroupedGemm UseBias BiasSrc "
    "BiasDataTypeList Activation ActivationType UseScaleAB UseScaleCD UseScaleAlphaVec MXBlockA "
    "MXBlockB DataTypeMXSA DataTypeMXSB UseE OutputAmaxD Gradient StochasticRounding Sparse "
    "SwizzleTensorA SwizzleTensorB ComplexConjugateA ComplexConjugateB";
constexpr std::string_view global_keys =
    "DataInitTypeAlpha DataInitTypeBeta DataInitValueActivationArgs CEqualD DataInitTypeA "
    "DataInitTypeB DataInitTypeAB DataInitTypeC DataInitTypeBias BoundsCheck";

// These say how a kernel is built or called, or allow it less precision than ours have. The
// last two are unknown to TensileLite itself, which drops them.
constexpr std::string_view idle_type_keys =
    "HighPrecisionAccumulate SilentHighPrecisionAccumulate ActivationHPA ActivationGuard "
    "ActivationNoGuard ActivationFused ActivationComputeDataType BiasTypeList SupportUserArgs "
    "TileAwareSelection UseInitialStridesAB UseInitialStridesCD MetadataLayout B2BGemm SparseA";

void check_keys(const Yaml& type, const Yaml& globals, Job& job) {
  for (const Yaml& entry : type.entries()) {
    if (entry.is_among(type_keys)) {
      continue;
    }
    if (!entry.is_among(idle_type_keys) && !entry.is_off()) {
      entry.refuse("the library has no such feature");
    }
    job.idle_keys.insert(entry.key());
  }
  for (const Yaml& entry : globals.entries()) {
    if (!entry.is_among(global_keys)) {
      job.idle_keys.insert(entry.key());
    }
  }
  if (const Yaml operation = type["OperationType"]; operation.word() != "gemm") {
    operation.refuse("the tuner takes only GEMM");
  }
}

bool flag_or(const Yaml& value, bool otherwise) {
  return value.is_null() ? otherwise : value.flag();
}

DType type_or(const Yaml& code, DType otherwise) {
  return code.is_null() ? otherwise : read_type_code(code)[0];
}

// Of [index, stride] pairs: whether the batch's stride is 0 or, with -1, the natural one.
bool is_shared(const Yaml& strides, bool otherwise) {
  for (const Yaml& pair : strides.items()) {
    if (pair.items().size() != 2) {
      pair.reject("an index and a stride");
    }
    const int64_t stride = pair.items()[1].integer(-1, TW_MAX_MATMUL_SIZE);
    if (pair.items()[0].integer(0, 3) != 2 || stride > 0) {
      strides.refuse("the tuner takes only [[2, 0]] and [[2, -1]]");
    }
    otherwise = stride == 0;
  }
  return otherwise;
}

void read_operand(const Yaml& type, const std::string& letter, BlasProblem& problem, Job& job) {
  const bool is_b = letter == "B";
  BlasOperand& operand = is_b ? problem.b : problem.a;
  const DType multiplied =
      type_or(type["MacDataType" + letter], read_type_code(type["DataType"]).at(is_b ? 1 : 0));
  operand.dtype = type_or(type["DataType" + letter], multiplied);
  operand.is_swizzled = flag_or(type["SwizzleTensor" + letter], false);
  if (info(multiplied).precision < info(operand.dtype).precision) {
    problem.is_narrowed = true;
    job.notes.insert("DataType is narrower than DataType" + letter +
                     ": the library does not round that operand as it loads it, so it is more "
                     "precise; it is checked on values that both types hold");
  }
  operand.is_transposed = flag_or(type["Transpose" + letter], is_b);
  operand.is_shared = is_shared(type["SetConstStride" + letter], false);
  operand.is_sparse = !type["Sparse"].is_off() && type["Sparse"].integer(0, 2) == (is_b ? 2 : 1);
  if (const Yaml scales = type["UseScaleAB"]; !scales.is_off()) {
    const bool is_vector = scales.word() == "vector";
    if (!is_vector && scales.word() != "scalar" && scales.word() != "true") {
      scales.reject("Scalar or Vector");
    }
    operand.scale = is_vector ? (is_b ? Per::n : Per::m) : Per::tensor;
  }
  if (const Yaml block = type["MXBlock" + letter]; !block.is_off()) {
    operand.block = static_cast<int>(block.integer(8, 1024));
    if (!std::has_single_bit(static_cast<unsigned>(operand.block))) {
      block.refuse("the library's blocks are powers of two");
    }
    operand.block_type = type_or(type["DataTypeMXS" + letter], DType::e8m0);
    if (operand.scale != Per::nothing) {
      block.refuse("an operand has either those scales or UseScaleAB's");
    }
  }
}

void read_types(const Yaml& type, BlasProblem& problem, Job& job) {
  problem.d.dtype = type_or(type["DestDataType"], read_type_code(type["DataType"])[0]);
  problem.c.dtype = problem.d.dtype;
  if (const Yaml compute = type["ComputeDataType"];
      type_or(compute, DType::f32) == DType::f64 && problem.a.dtype != DType::f64) {
    compute.refuse("the library works in f64 only on f64 operands");
  }
  if (const DType compute = type_or(type["ComputeDataType"], DType::f32);
      !type["ComputeDataType"].is_null() &&
      info(compute).size < info(info(problem.a.dtype).sum).size) {
    job.notes.insert("ComputeDataType is narrower than the library's sums, which are more precise");
  }
  if (const DType a = problem.a.dtype, b = problem.b.dtype;
      a != b && info(a).size > 1 && info(b).size > 1) {
    problem.a.dtype = problem.b.dtype = read_type_code(type["DataType"])[0];
    job.notes.insert(
        "A and B are stored in two types of 16 bits or more: the library has one, DataType");
  }
  if (const Yaml amax = type["DataTypeAmaxD"];
      flag_or(type["OutputAmaxD"], false) && type_or(amax, DType::f32) != DType::f32) {
    amax.refuse("the library's amax is f32");
  }
  if (const Yaml operation = type["F32XdlMathOp"]; !operation.is_off()) {
    problem.is_tf32 = operation.word() == "x";
    if (!problem.is_tf32 && operation.word() != "s") {
      operation.reject("X or S");
    }
  }
  if (flag_or(type["UseE"], false)) {
    problem.e_type = type_or(type["DataTypeE"], problem.d.dtype);
  }
}

// Of the fill codes, 0 to 2 are those numbers, and 4 and 5 are NaN and infinity.
double special_value(const Yaml& code) {
  using Limits = std::numeric_limits<double>;
  const int64_t value = code.is_null() ? 0 : code.integer(-1, 99);
  return value == 4 ? Limits::quiet_NaN() : (value == 5 ? Limits::infinity() : 0);
}

double scalar_value(const Yaml& code) {
  const int64_t value = code.is_null() ? 2 : code.integer(0, 99);
  if (value == 4 || value == 5 || (value >= 18 && value <= 20)) {
    code.refuse("the tuner takes only ordinary numbers for alpha and beta");
  }
  return value == 17 ? -1 : static_cast<double>(std::min<int64_t>(value, 3));
}

void read_globals(const Yaml& globals, BlasProblem& problem) {
  problem.alpha = scalar_value(globals["DataInitTypeAlpha"]);
  problem.beta = scalar_value(globals["DataInitTypeBeta"]);
  problem.c_is_d = flag_or(globals["CEqualD"], false);
  const auto of_operand = [&](const char* key) {
    return special_value(globals[key].is_null() ? globals["DataInitTypeAB"] : globals[key]);
  };
  problem.special = {of_operand("DataInitTypeA"), of_operand("DataInitTypeB"),
                     special_value(globals["DataInitTypeC"]),
                     special_value(globals["DataInitTypeBias"])};
  const Yaml arguments = globals["DataInitValueActivationArgs"];
  for (size_t index = 0; index < 2; ++index) {
    problem.activation_arguments.at(index) =
        index < arguments.items().size() ? arguments.items()[index].number() : 2;
  }
}

void check_combinations(const Yaml& type, const BlasProblem& problem) {
  if (problem.is_gradient && problem.is_listed && !type["UseBias"].is_off()) {
    type["StridedBatched"].refuse("the library takes no bias gradient of listed matrices");
  }
  if (info(problem.a.dtype).kind != TypeKind::complex) {
    return;
  }
  for (const Yaml& entry : type.entries()) {
    if (!entry.is_off() &&
        entry.is_among("Activation UseScaleAB UseScaleCD UseScaleAlphaVec UseE OutputAmaxD "
                       "Gradient Sparse MXBlockA MXBlockB UseBias")) {
      entry.refuse("complex problems take no such option here");
    }
  }
  if (problem.is_listed) {
    type["StridedBatched"].refuse("complex problems take no such option here");
  }
}

}  // namespace

std::array<DType, 2> read_type_code(const Yaml& code) {
  using enum DType;
  static const std::map<std::string, DType> types = {
      {"s", f32},      {"d", f64},         {"h", f16},         {"b", bf16},
      {"i8", i8},      {"4xi8", i8},       {"i", i32},         {"f8", e4m3},
      {"b8", e5m2},    {"f8n", e4m3_fnuz}, {"b8n", e5m2_fnuz}, {"f6", e2m3},
      {"b6", e3m2},    {"f4", e2m1_x2},    {"e8", e8m0},       {"i4", i4_x2},
      {"single", f32}, {"double", f64},    {"half", f16},      {"bfloat16", bf16},
      {"int8", i8},    {"int32", i32},     {"c", complex_f32}, {"z", complex_f64}};
  const std::string word = code.word();
  if (const auto found = types.find(word); found != types.end()) {
    return {found->second, found->second};
  }
  if (word.size() == 4 || (word.size() == 5 && word[4] == 'n')) {
    const auto first = types.find(word.substr(0, 2) + word.substr(4));
    const auto second = types.find(word.substr(2));
    if (first != types.end() && second != types.end()) {
      return {first->second, second->second};
    }
  }
  if (word == "i64") {
    code.refuse("the library multiplies no 64-bit integers");
  }
  code.reject("a type such as S, D, C, Z, H, B, I8, I, F8, B8, F8N, F8B8, F6 or F4");
}

BlasProblem read_problem_type(const Yaml& type, const Yaml& globals, Job& job) {
  check_keys(type, globals, job);
  BlasProblem problem;
  read_globals(globals, problem);
  read_operand(type, "A", problem, job);
  read_operand(type, "B", problem, job);
  read_types(type, problem, job);
  problem.beta = flag_or(type["UseBeta"], true) ? problem.beta : 0;
  problem.is_listed = !flag_or(type["StridedBatched"], true);
  problem.bias_has_batch = !is_shared(type["SetConstStrideBias"], true);
  problem.scales_c_and_d = flag_or(type["UseScaleCD"], false);
  problem.has_amax = flag_or(type["OutputAmaxD"], false);
  problem.rounds_stochastically = flag_or(type["StochasticRounding"], false);
  if (problem.rounds_stochastically && info(problem.d.dtype).size > 2) {
    problem.rounds_stochastically = false;
    job.notes.insert("StochasticRounding does nothing to an output that is as wide as the sums");
  }
  problem.is_gradient = flag_or(type["Gradient"], false);
  if (const Yaml source = type["BiasSrc"]; !source.is_null()) {
    if (source.word() != "a" && source.word() != "b" && source.word() != "d") {
      source.reject("A, B or D");
    }
    problem.bias_source = source.word()[0];
  }
  check_combinations(type, problem);
  return problem;
}

}  // namespace tw::tune
