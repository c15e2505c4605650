// tilewright bench conv [N C SIZE...]
#include "bench.h"
#include "tune/conv_measurement.h"
#include "tune/timing.h"

namespace tw::cli {
namespace {

using tune::ConvRole;

struct Options : BenchOptions {
  tune::Sizes shape = {8, 64, 56, 56};
  tune::ConvCase problem = {.filters = 0, .padding = {}};
  std::vector<std::string> dtypes = {"bf16"};
  bool channels_last = false;
  bool backward = false;
};

tune::ConvCase make_case(const Options& options, const std::string& dtype) {
  tune::ConvCase problem = options.problem.laid_out({.is_channels_last = options.channels_last});
  problem.dtype = parse_dtype(dtype);
  problem.batch = options.shape[0];
  problem.channels = options.shape[1];
  problem.size.assign(options.shape.begin() + 2, options.shape.end());
  problem.filters = problem.filters > 0 ? problem.filters : problem.channels;
  if (problem.padding.empty()) {
    for (const int64_t taps : problem.taps) {
      problem.padding.push_back((taps - 1) / 2);
    }
  }
  return problem;
}

void run(const Options& options) {
  std::vector<tune::ConvOutputs> calls = {{ConvRole::out}};
  if (options.backward) {
    calls.insert(calls.end(), {{ConvRole::d_x}, {ConvRole::d_weight}});
    if (options.problem.bias) {
      calls.back().push_back(ConvRole::d_bias);
    }
  }
  tune::TimedStream stream(options.device());
  const tw_context context = stream.context(options.kernel.c_str());
  const bool is_cold = options.cold || context.device.kind != TW_CPU;
  Report report(options, "conv", "type, x, filters, options: output", 52);
  for (const std::string& dtype : options.dtypes) {
    for (const tune::ConvOutputs& outputs : calls) {
      report.add(tune::measure_conv(context, {make_case(options, dtype), outputs}, is_cold));
    }
  }
  report.finish();
}

}  // namespace

void add_bench_conv(CLI::App& bench) {
  CLI::App* op = bench.add_subcommand("conv", "Convolution of x[N, C, ...] in 1 to 3 dimensions");
  const auto options = std::make_shared<Options>();
  tune::ConvCase& problem = options->problem;
  const CLI::Range size_range(int64_t{1}, int64_t{TW_MAX_CONV_SIZE}, "");
  const auto add_list = [&](const char* name, auto& list, const char* help) {
    op->add_option(name, list, help)->delimiter(',')->allow_extra_args(false);
  };
  op->add_option("shape", options->shape, "N C, then 1 to 3 sizes; by default 8 64 56 56")
      ->expected(3, 2 + TW_MAX_CONV_AXES)
      ->check(size_range);
  op->add_option("--filters", problem.filters, "Output channels; by default C")->check(size_range);
  add_list("--taps", problem.taps, "3 (the default), or one for each axis: 1,3,3");
  add_list("--stride", problem.stride, "Likewise; by default 1");
  add_list("--padding", problem.padding, "Likewise; by default (taps - 1) / 2");
  add_list("--dilation", problem.dilation, "Likewise; by default 1");
  op->add_option("--groups", problem.groups, "C of them make it depthwise")->check(size_range);
  add_list("--dtype", options->dtypes, "bf16 (the default), or a list such as f32,f16");
  op->add_flag("--bias", problem.bias, "Add a bias");
  op->add_flag("--channels-last", options->channels_last, "Of all tensors");
  op->add_flag("--backward", options->backward, "Time the gradients too");
  options->add_to(*op);
  op->callback([options] { run(*options); });
}

}  // namespace tw::cli
