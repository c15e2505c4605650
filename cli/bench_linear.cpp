// tilewright bench linear [M N K]...
#include "bench.h"
#include "core/error.h"
#include "tune/linear_measurement.h"
#include "tune/text.h"
#include "tune/timing.h"

namespace tw::cli {
namespace {

struct Options : BenchOptions {
  std::vector<int64_t> sizes = {1, 4096, 4096, 16, 4096, 4096, 256, 4096, 4096};
  std::vector<std::string> types = {"q4_0"};
  std::string dtype = "f32";
  std::string out_dtype;
  std::string norm;
  std::string activation;
  bool bias = false;
  bool gated = false;
  bool residual = false;
  std::vector<int64_t> rope;
};

tune::RopeCase make_rope(int64_t cached_heads, int64_t head_size, int64_t n) {
  if (2 * cached_heads * head_size > n) {
    fail(TW_ERROR_ARGUMENT, "--rope's caches take {} columns; expected at most N, which is {}",
         2 * cached_heads * head_size, n);
  }
  return {.head_size = head_size, .key_heads = cached_heads, .value_heads = cached_heads};
}

tune::LinearCase make_case(const Options& options, const std::string& type, Shape sizes) {
  const char* usual_activation = options.gated ? "silu" : "none";
  tune::LinearCase problem = {
      .m = sizes[0],
      .n = sizes[1],
      .k = sizes[2],
      .type = type,
      .x_dtype = parse_dtype(options.dtype),
      .out_dtype = parse_dtype(options.out_dtype.empty() ? options.dtype : options.out_dtype),
      .bias = options.bias,
      .activation = tune::parse_activation(options.activation.empty() ? usual_activation
                                                                      : options.activation),
      .is_gated = options.gated,
      .residual = options.residual ? tune::Residual::in_place : tune::Residual::none};
  if (!options.norm.empty()) {
    problem.norm = options.norm == "rms" ? TW_NORM_RMS : TW_NORM_LAYER;
    problem.norm_weight = true;
    problem.norm_bias = problem.norm == TW_NORM_LAYER;
  }
  if (!options.rope.empty()) {
    problem.rope = make_rope(options.rope[0], options.rope[1], problem.n);
  }
  return problem;
}

void run(const Options& options) {
  if (options.sizes.size() % 3 != 0) {
    fail(TW_ERROR_ARGUMENT, "there are {} sizes; expected M N K, any number of times",
         options.sizes.size());
  }
  const tune::TimedStream stream(options.device());
  const tw_context context = stream.context(options.kernel.c_str());
  Report report(options, "linear", "type and MxNxK", 36);
  for (const std::string& type : options.types) {
    for (Shape rest = options.sizes; !rest.empty(); rest = rest.subspan(3)) {
      report.add(tune::measure_linear(context, make_case(options, type, rest)));
    }
  }
  report.finish();
}

}  // namespace

void add_bench_linear(CLI::App& bench) {
  CLI::App* op = bench.add_subcommand("linear", "out[M, N] = x[M, K] @ weights[N, K]'");
  const auto options = std::make_shared<Options>();
  const CLI::Range size_range(int64_t{1}, int64_t{TW_MAX_LINEAR_SIZE}, "");
  op->add_option("sizes", options->sizes, "M N K, any number of times; without them, a small table")
      ->check(size_range);
  op->add_option("--type", options->types, "Of the weights: q4_0 (the default), or q8_0,f16,...")
      ->delimiter(',')
      ->allow_extra_args(false);
  op->add_option("--dtype", options->dtype, "Of x: f32 (the default), f16 or bf16");
  op->add_option("--out-dtype", options->out_dtype, "By default, x's");
  op->add_option("--norm", options->norm, "Normalise x first")
      ->transform(CLI::IsMember({"rms", "layer"}, CLI::ignore_case));
  op->add_flag("--bias", options->bias, "Add a bias of [N]");
  op->add_option("--activation", options->activation, "none, relu, gelu, gelu_tanh or silu");
  op->add_flag("--gated", options->gated, "Multiply columns in pairs; the default is then silu");
  CLI::Option* residual = op->add_flag("--residual", options->residual, "Add to what out holds");
  op->add_option("--rope", options->rope, "HKV,D: RoPE, and f16 caches of HKV heads of size D")
      ->delimiter(',')
      ->expected(2)
      ->allow_extra_args(false)
      ->check(size_range)
      ->excludes(residual);
  options->add_to(*op);
  op->remove_option(op->get_option("--cold"));  // the weights always are
  op->callback([options] { run(*options); });
}

}  // namespace tw::cli
