// tilewright bench rms_norm, and the other row ops.
#include "bench.h"
#include "core/device.h"
#include "core/error.h"
#include "tune/row_trial.h"
#include "tune/text.h"
#include "tune/timing.h"

namespace tw::cli {
namespace {

struct Options : BenchOptions {
  tune::RowCase problem;
  std::string dtype = "bf16";
  std::string activation = "silu";
  std::string quantized_dtype = "e4m3";
  std::string scale_dtype = "f32";
  std::string tensor_scale;
};

struct Measurement {
  struct Traffic : tune::RowCase {
    double moved = 0;
    [[nodiscard]] double bytes() const { return moved; }
  };

  Traffic problem;
  tw_device device;
  tune::Result ours = {};

  [[nodiscard]] std::string label() const { return problem.label(); }

  [[nodiscard]] std::string rate_text(const tune::Result& result) const {
    return tune::quantity_text(tune::element_count(problem.shape) / result.seconds, "/s");
  }

  [[nodiscard]] nlohmann::ordered_json to_json() const {
    nlohmann::ordered_json json = {{"op", problem.op},
                                   {"device", device_name(device)},
                                   {"dtype", info(problem.dtype).name},
                                   {"shape", problem.shape}};
    ours.add_to(json, tune::element_count(problem.shape), problem.bytes());
    return json;
  }
};

Measurement measure(const tw_context& context, const tune::RowCase& problem, bool cold) {
  // No op has more than six tensors of this size, or of f32s.
  const double size = tune::element_count(problem.shape) * info(problem.dtype).size;
  tune::require_room_for_operands(context.device, 6 * 4 * tune::element_count(problem.shape));
  cold = cold || context.device != cpu_device;
  const int copies = cold ? tune::copies_for_cold_cache(context.device, 2 * size) : 1;
  tune::RowTrial trial(context.device, problem, copies);
  const tune::Call call = [&](int copy) { tune::require_ok(trial.call(copy)(&context)); };
  call(0);
  Measurement measurement = {{problem, trial.bytes()}, context.device, {tw_last_kernel(), {}}};
  tune::require_ok(tw_synchronize(&context));
  measurement.ours.verdict = trial.check(64);
  if (measurement.ours.verdict.passed()) {
    measurement.ours.seconds = tune::time_calls(context, {call}, copies).front();
  }
  return measurement;
}

void read_quantizing(const Options& options, tune::QuantizingCase& how) {
  how.dtype = parse_dtype(options.quantized_dtype);
  how.scale_dtype = parse_dtype(options.scale_dtype);
  if (!options.tensor_scale.empty()) {
    how.tensor_scale =
        options.tensor_scale == "given" ? TW_TENSOR_SCALE_GIVEN : TW_TENSOR_SCALE_COMPUTED;
    how.scale_dtype = how.group > 0 ? how.scale_dtype : std::nullopt;
  }
}

void run(const Options& options) {
  const tune::TimedStream stream(options.device());
  tune::RowCase problem = options.problem;
  problem.dtype = parse_dtype(options.dtype);
  problem.activation = tune::parse_activation(options.activation);
  read_quantizing(options, problem.quantizing);
  const int64_t rows = options.device() == cpu_device ? 4096 : 16384;
  std::vector<tune::Sizes> shapes = {{1, 4096}, {rows, 4096}};
  if (problem.op == "rope") {
    shapes = {{32, 1, 128}, {32, rows, 128}};
    problem.layout.interleaved = true;
  }
  Report report(options, problem.op.c_str(), "op, type and shape", 36);
  for (const tune::Sizes& shape : problem.shape.empty() ? shapes : std::vector(1, problem.shape)) {
    problem.shape = shape;
    report.add(measure(stream.context(options.kernel.c_str()), problem, options.cold));
  }
  report.finish();
}

void add_quantizing(CLI::App& op, Options& options) {
  op.add_option("--to", options.quantized_dtype, "i8, or a small float; e4m3 by default");
  op.add_option("--group", options.problem.quantizing.group, "Columns that share a scale")
      ->check(CLI::Range(16, 1024));
  op.add_option("--scales", options.scale_dtype, "f32 (the default), e8m0 or e4m3");
  op.add_option("--tensor-scale", options.tensor_scale, "With no --group, it is the only scale")
      ->check(CLI::IsMember({"given", "computed"}));
}

void add_choices(CLI::App& op, Options& options) {
  tune::RowCase& problem = options.problem;
  problem.ignores = false;
  if (problem.op.find("norm") != std::string::npos) {
    problem.bias = problem.op.starts_with("layer");
    op.add_flag("--residual", problem.residual, "Add a residual first, and keep the sum");
  } else if (problem.op.starts_with("gate")) {
    op.add_option("--activation", options.activation, "none, relu, gelu, gelu_tanh or silu");
  } else if (problem.op == "rope") {
    problem.key_heads = 8;
    op.add_option("--key-heads", problem.key_heads, "The heads of k; 8 by default")
        ->check(CLI::Range(1, 1024));
    op.add_flag("--interleaved", problem.interleaved, "Pair neighbouring columns");
    op.add_flag("--head-norm", problem.head_norm, "Put each head through RMSNorm first");
    op.add_flag("--cache", problem.cache, "Write k and v to a cache too");
  }
}

}  // namespace

void add_bench_rows(CLI::App& bench) {
  for (const std::string& name : tune::row_op_names()) {
    CLI::App* op = bench.add_subcommand(name, "A row op");
    const auto options = std::make_shared<Options>();
    options->problem.op = name;
    op->add_option("sizes", options->problem.shape,
                   name == "rope" ? "H S D, the shape of q" : "ROWS COLUMNS, or more axes")
        ->expected(1, TW_MAX_RANK)
        ->check(CLI::Range(int64_t{1}, int64_t{TW_MAX_ROW_SIZE}, ""));
    op->add_option("--dtype", options->dtype, "f32, f16 or bf16 (the default)");
    add_choices(*op, *options);
    if (name.ends_with("quantize")) {
      add_quantizing(*op, *options);
    }
    options->add_to(*op);
    op->callback([options] { run(*options); });
  }
}

}  // namespace tw::cli
