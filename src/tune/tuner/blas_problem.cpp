#include "tune/tuner/blas_problem.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "common/arithmetic.h"
#include "core/format.h"

namespace tw::tune {
namespace {

// A column-major matrix with `height` stored rows, as its row-major transpose.
Layout layout_of(const BlasOperand& operand, int64_t height) {
  return {.transposed = operand.is_transposed,
          .padding = std::max<int64_t>(operand.leading - height, 0)};
}

Sizes batch_of(const BlasProblem& blas, bool is_shared = false) {
  return (blas.batch != 1 && !is_shared) || blas.is_listed ? Sizes{blas.batch} : Sizes{};
}

Sizes joined(Sizes batch, int64_t height, int64_t width) {
  batch.insert(batch.end(), {height, width});
  return batch;
}

std::optional<Addend> vector_of(const BlasProblem& blas, Per per, DType dtype, Sizes batch = {}) {
  if (per == Per::nothing) {
    return std::nullopt;
  }
  return Addend{joined(std::move(batch), per == Per::n ? blas.n : 1, per == Per::m ? blas.m : 1),
                dtype};
}

void set_operands(MatmulCase& matmul, const BlasProblem& blas) {
  const auto depth = [&](const BlasOperand& operand) {
    return operand.is_sparse || info(operand.dtype).kind == TypeKind::pair ? blas.k / 2 : blas.k;
  };
  matmul.dtype = blas.b.dtype;
  matmul.a = layout_of(blas.b, blas.b.is_transposed ? blas.n : depth(blas.b));
  matmul.a_batch = batch_of(blas, blas.b.is_shared && !blas.a.is_shared);
  matmul.a_is_sparse = blas.b.is_sparse;
  matmul.scale_a = vector_of(blas, blas.b.scale, DType::f32);
  matmul.b_dtype = blas.a.dtype;
  matmul.b = layout_of(blas.a, blas.a.is_transposed ? depth(blas.a) : blas.m);
  matmul.b_batch = batch_of(blas, blas.a.is_shared);
  matmul.b_is_sparse = blas.a.is_sparse;
  matmul.scale_b = vector_of(blas, blas.a.scale, DType::f32);
  if (blas.a.is_shared && blas.b.is_shared) {
    matmul.a.repeated = batches;
  }
  if (const int64_t block = blas.b.block; block > 0) {
    matmul.scale_a = {joined(matmul.a_batch, blas.n, divide_up(blas.k, block)), blas.b.block_type};
  }
  if (const int64_t block = blas.a.block; block > 0) {
    matmul.scale_b = {joined(matmul.b_batch, divide_up(blas.k, block), blas.m), blas.a.block_type};
  }
  if (!blas.group_ends.empty()) {
    matmul.group_ends = blas.group_ends;
    matmul.b_batch = {std::ssize(blas.group_ends)};
  }
  matmul.packed = blas.a.is_swizzled && matmul.b_batch.empty() && blas.a.dtype == blas.b.dtype &&
                  !blas.a.is_sparse && blas.a.block + blas.b.block == 0 && !blas.is_gradient;
  matmul.precision = blas.is_tf32 ? TW_MATMUL_TF32 : TW_MATMUL_FULL;
}

tw_bias_source bias_source_of(const BlasProblem& blas) {
  if (blas.bias_source == 'd') {
    return blas.bias == Per::m ? TW_COLUMNS_OF_OUT : TW_ROWS_OF_OUT;
  }
  return blas.bias_source == 'a' ? TW_COLUMNS_OF_B : TW_ROWS_OF_A;
}

void set_epilogue(MatmulCase& matmul, const BlasProblem& blas) {
  matmul.out_dtype = blas.d.dtype;
  matmul.out = layout_of(blas.d, blas.m);
  matmul.alpha = blas.alpha;
  matmul.beta = blas.beta;
  matmul.in_place = blas.c_is_d;
  if (blas.beta != 0 || blas.special.c != 0) {
    matmul.c = {joined(batch_of(blas), blas.n, blas.m), blas.c.dtype, layout_of(blas.c, blas.m)};
  }
  matmul.scale = vector_of(blas, blas.alpha_vector, DType::f32);
  matmul.scales_c_and_out = blas.scales_c_and_d;
  if (!blas.is_gradient) {
    const Sizes batch =
        blas.group_ends.empty() ? batch_of(blas, !blas.bias_has_batch) : matmul.b_batch;
    matmul.bias = vector_of(blas, blas.bias, blas.bias_type, batch);
  } else if (blas.bias != Per::nothing) {
    matmul.bias_gradient = bias_source_of(blas);
    matmul.bias_gradient_dtype = blas.bias_type;
  }
  matmul.activation = blas.activation;
  matmul.activation_arguments = blas.activation_arguments;
  if (blas.e_type) {
    matmul.pre_activation = Addend{.dtype = blas.e_type};
    matmul.is_gradient = blas.is_gradient;
  }
  matmul.has_amax = blas.has_amax;
  matmul.rounds_stochastically = blas.rounds_stochastically;
}

std::string_view text_of(Per per) {
  return std::array{"", "tensor", "M", "N"}.at(static_cast<size_t>(per));
}

std::string text_of(const BlasOperand& operand) {
  std::string text = info(operand.dtype).name;
  text += operand.leading > 0 ? fmt::format(":ld{}", operand.leading) : "";
  text += operand.is_shared ? ":shared" : "";
  text += operand.is_swizzled ? ":swizzled" : "";
  text += operand.is_sparse ? ":sparse" : "";
  text += operand.scale != Per::nothing ? fmt::format(":scale_{}", text_of(operand.scale)) : "";
  return operand.block > 0
             ? fmt::format("{}:{}_per_{}", text, info(operand.block_type).name, operand.block)
             : text;
}

std::string label_of(const BlasProblem& blas) {
  std::string text =
      fmt::format("{}{} M={} N={} K={} batch={} A={} B={} D={}", blas.a.is_transposed ? 'T' : 'N',
                  blas.b.is_transposed ? 'T' : 'N', blas.m, blas.n, blas.k, blas.batch,
                  text_of(blas.a), text_of(blas.b), text_of(blas.d));
  const auto add = [&](bool is_there, const std::string& word) {
    text += is_there ? " " + word : "";
  };
  const auto [p, q] = blas.activation_arguments;
  const auto [a, b, c, bias] = blas.special;
  add(!blas.group_ends.empty(), fmt::format("group_ends={}", fmt::join(blas.group_ends, ",")));
  add(blas.alpha != 1, fmt::format("alpha={}", blas.alpha));
  add(blas.beta != 0,
      fmt::format("beta={} C={}", blas.beta, blas.c_is_d ? "D" : text_of(blas.c).c_str()));
  add(blas.alpha_vector != Per::nothing, fmt::format("alphas={}", text_of(blas.alpha_vector)));
  add(blas.bias != Per::nothing,
      fmt::format("bias={}:{}{}", info(blas.bias_type).name, text_of(blas.bias),
                  blas.bias_has_batch ? ":each" : ""));
  add(blas.activation != TW_ACTIVATION_NONE,
      std::string(select::key_activations.at(blas.activation)) +
          (blas.activation > TW_ACTIVATION_ABS ? fmt::format("({},{})", p, q) : ""));
  add(blas.e_type.has_value(), fmt::format("E={}", info(blas.e_type.value_or(DType::f32)).name));
  add(blas.is_gradient, fmt::format("gradient:{}", blas.bias_source));
  add(blas.scales_c_and_d, "scale_CD");
  add(blas.has_amax, "amax");
  add(blas.rounds_stochastically, "stochastic");
  add(blas.is_tf32, "tf32");
  add(blas.is_narrowed, "narrowed");
  add(blas.is_listed, "listed");
  add(a + b + c + bias != 0, fmt::format("fill={},{},{},{}", a, b, c, bias));
  return text;
}

// The library runs a complex product as four real ones on every other number. Two of them add to
// the output, and two start it; one of each is enough to tune.
void add_real_parts(Job& job, Problem problem) {
  job.notes.insert(
      "a complex problem is checked and tuned as the real products that it consists of");
  MatmulCase& matmul = problem.matmul;
  matmul.dtype = matmul.dtype == DType::complex_f32 ? DType::f32 : DType::f64;
  matmul.b_dtype = matmul.out_dtype = matmul.dtype;
  matmul.packed = false;
  const auto spread = [](Layout& layout) {
    layout.step = 2;
    layout.padding *= 2;
  };
  spread(matmul.a);
  spread(matmul.b);
  spread(matmul.out);
  if (matmul.c) {
    matmul.c->dtype = matmul.dtype;
    spread(matmul.c->layout);
  }
  job.add(problem);
  problem.label += " added";
  problem.special.c = 0;
  matmul.beta = 1;
  matmul.in_place = true;
  job.add(std::move(problem));
}

}  // namespace

std::vector<BlasProblem> grouped(const std::vector<BlasProblem>& members, Job& job) {
  std::vector<BlasProblem> calls;
  std::map<std::array<int64_t, 3>, size_t> places;  // of the calls that take more members
  for (const BlasProblem& member : members) {
    const bool is_plain = member.batch == 1 && member.k > 0 && !member.is_listed &&
                          !member.is_gradient && !member.a.is_sparse && member.a.block == 0 &&
                          info(member.a.dtype).kind != TypeKind::complex;
    const std::array key = {member.m, member.k, member.a.leading};
    if (!is_plain || !places.contains(key) ||
        calls[places[key]].n + member.n > TW_MAX_MATMUL_SIZE) {
      if (is_plain) {
        places[key] = calls.size();
      }
      calls.push_back(member);
      continue;
    }
    BlasProblem& call = calls[places[key]];
    if (call.group_ends.empty()) {
      call.group_ends.push_back(static_cast<int>(call.n));
    }
    call.n += member.n;
    call.group_ends.push_back(static_cast<int>(call.n));
  }
  if (calls.size() > 1) {
    job.notes.insert(
        "GroupedGemm: the library's groups differ only in N, so other sizes take further calls");
  }
  return calls;
}

void add_blas_problem(Job& job, const BlasProblem& blas, const std::string& origin,
                      const std::set<Fork>& forks) {
  Problem problem = {.label = label_of(blas),
                     .matmul = {.m = blas.n, .n = blas.m, .k = blas.k},
                     .special = {blas.special.b, blas.special.a, blas.special.c, blas.special.bias},
                     .origin = origin,
                     .forks = forks};
  set_operands(problem.matmul, blas);
  set_epilogue(problem.matmul, blas);
  if (blas.is_listed) {
    problem.indirect = TW_INDIRECT_A | TW_INDIRECT_B | TW_INDIRECT_OUT |
                       (problem.matmul.c || blas.c_is_d ? TW_INDIRECT_C : 0);
  }
  // Sums of full-sized bytes would saturate these outputs, and then check nothing.
  const bool saturates =
      blas.a.dtype == DType::i8 && (blas.d.dtype == DType::i8 || blas.d.dtype == DType::f16);
  if (saturates || blas.is_narrowed) {
    problem.matmul.values = Values::small_integers;
  }
  if (blas.b.is_swizzled || (blas.a.is_swizzled && !problem.matmul.packed)) {
    job.notes.insert(
        "a swizzled operand is stored plainly: the library packs only one plain matrix A");
  }
  if (info(blas.a.dtype).kind == TypeKind::complex) {
    add_real_parts(job, std::move(problem));
  } else {
    job.add(std::move(problem));
  }
}

std::optional<tw_activation> blas_activation(std::string_view name) {
  static const std::map<std::string_view, tw_activation> activations = {
      {"none", TW_ACTIVATION_NONE},
      {"abs", TW_ACTIVATION_ABS},
      {"relu", TW_ACTIVATION_RELU},
      {"drelu", TW_ACTIVATION_RELU},
      {"leakyrelu", TW_ACTIVATION_LEAKY_RELU},
      {"clippedrelu", TW_ACTIVATION_CLIPPED_RELU},
      {"clamp", TW_ACTIVATION_CLAMP},
      {"gelu", TW_ACTIVATION_GELU_TANH},
      {"dgelu", TW_ACTIVATION_GELU_TANH},
      {"geluscaling", TW_ACTIVATION_SCALED_GELU},
      {"sigmoid", TW_ACTIVATION_SIGMOID},
      {"tanh", TW_ACTIVATION_TANH},
      {"silu", TW_ACTIVATION_SILU},
      {"swish", TW_ACTIVATION_SWISH}};
  const auto found = activations.find(name);
  return found != activations.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace tw::tune
